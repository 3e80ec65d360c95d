//! What shows a compaction, and how long the successes that it sealed go on counting.

use std::collections::BTreeMap;

use super::judge::{Calls, Request, answered};
use super::transcript::{Line, Turn, prefixes};

/// A run of three messages is evidence from about 192 bytes of text. Between these bounds, the loader's estimate decides.
const ARGUABLE_BYTES: usize = 150;
const PLAIN_BYTES: usize = 230;

type Key = fn(&Line) -> u64;

/// Whether the last request's final messages reappear, in a run that is no coincidence.
pub struct Tail {
    /// They do by some reading: without the last of them, the reminders or the editor's context, or at any position.
    pub is_arguable: bool,
    /// They do byte for byte, at an earlier position, and after the point at which the two histories part.
    pub is_plain: bool,
}

/// What the host and the model did, as far as it bears on the evidence.
pub struct Circumstances {
    pub is_compaction: bool,
    /// No id has been used twice so far.
    pub ids_seem_unique: bool,
    pub ids_are_unique: bool,
}

pub fn has_surviving_tail(last: &Request, next: &Request, circumstances: &Circumstances) -> Tail {
    let sent = |request: &Request| [request.lines.as_slice(), &request.hidden_reminders].concat();
    let (bytes, bare_bytes): (Key, Key) = (|line| line.bytes, |line| line.bare_bytes);
    let is_arguable = |last: &[Line], next: &[Line], key| {
        // What two histories share from their start is no sign of a compaction, but does not rule out a real one.
        let start = if circumstances.is_compaction { 0 } else { shared(last, next, key) };
        let ends = [last, &last[..last.len().saturating_sub(1)]];
        let mut runs = ends.into_iter().flat_map(|last| runs(last, &next[start..], key));
        runs.any(|run| is_evidence(run, ARGUABLE_BYTES, circumstances.ids_seem_unique))
    };
    let start = shared(&last.lines, &next.lines, bytes);
    let earlier = &next.lines[start..last.lines.len().saturating_sub(1).clamp(start, next.lines.len())];
    Tail {
        is_arguable: is_arguable(&last.lines, &next.lines, bare_bytes)
            || is_arguable(&sent(last), &sent(next), bare_bytes),
        is_plain: runs(&last.lines, earlier, bytes)
            .any(|run| is_evidence(run, PLAIN_BYTES, circumstances.ids_are_unique)),
    }
}

/// For each place in `next`, the longest end of `last` that ends there too.
fn runs<'a>(last: &'a [Line], next: &'a [Line], key: Key) -> impl Iterator<Item = &'a [Line]> {
    (1..=next.len()).map(move |end| {
        let pairs = last.iter().rev().zip(next[..end].iter().rev());
        &last[last.len() - pairs.take_while(|(old, new)| key(old) == key(new)).count()..]
    })
}

fn is_evidence(run: &[Line], enough_bytes: usize, trusts_ids: bool) -> bool {
    let distinct: BTreeMap<_, _> = run.iter().map(|line| (line.bytes, line.text_bytes)).collect();
    let is_answered = |call| run.iter().any(|line| line.answers.contains(call));
    run.iter().any(|line| line.is_assistants)
        && ((trusts_ids && run.iter().flat_map(|line| &line.makes).any(is_answered))
            || (distinct.len() >= 3 && distinct.values().sum::<usize>() >= enough_bytes)
            || distinct.len() >= 6)
}

fn shared(last: &[Line], next: &[Line], key: Key) -> usize {
    last.iter().zip(next).take_while(|(old, new)| key(old) == key(new)).count()
}

/// The successes that counted just before a compaction.
pub struct Seal {
    pub possible: Calls,
    pub certain: Calls,
    /// The number of the compacted history's first new turn.
    anchor: usize,
    extent: Extent,
    /// The anchors of other branches' announced compactions, which this seal does not cover however alike they start.
    strangers: Vec<usize>,
}

enum Extent {
    Block,
    Prefix {
        /// The messages that a loader can take for the start of the compacted history.
        lines: Vec<Line>,
        /// The messages that a loader may insist on, byte for byte.
        strict_lines: Vec<Line>,
        /// How many turns lead up to and include the anchor, and their hash.
        turns: (usize, u64),
    },
}

impl Seal {
    pub fn at_block(block: &Turn, possible: Calls, certain: Calls) -> Self {
        Self { possible, certain, anchor: block.number, extent: Extent::Block, strangers: Vec::new() }
    }

    /// `is_simple` says that no kept message can be taken for a sealed result or for an earlier summary.
    pub fn new(last: &Request, next: &Request, possible: Calls, certain: Calls, is_simple: bool) -> Self {
        let through_first_new =
            (shared(&last.lines, &next.lines, |line| line.bare_bytes) + 1).min(next.lines.len());
        let turns = next.lines[through_first_new - 1].turn + 1;
        let strict_lines = if is_simple { through_first_new } else { next.lines.len() };
        // A result that survives the compaction speaks for itself, and is lost with its branch.
        let surviving = answered(&next.history[turns..]);
        Self {
            possible: &possible - &surviving,
            certain: &certain - &answered(&next.history),
            anchor: next.history[turns - 1].number,
            strangers: Vec::new(),
            extent: Extent::Prefix {
                lines: next.lines[..through_first_new].to_vec(),
                strict_lines: next.lines[..strict_lines].to_vec(),
                turns: (turns, prefixes(&next.history)[turns]),
            },
        }
    }

    pub fn is_for_block(&self, turn: &Turn) -> bool {
        matches!(self.extent, Extent::Block) && self.anchor == turn.number
    }

    /// Takes in an announced compaction. If its request starts as this one's did but lacks its summary, that is chance.
    pub fn note_compaction(&mut self, other: &Self, request: &Request) {
        if let Extent::Prefix { strict_lines, .. } = &self.extent
            && shared(strict_lines, &request.lines, |line| line.bytes) == strict_lines.len()
            && !self.has_anchor(request)
        {
            self.strangers.push(other.anchor);
        }
        // Of two compactions that leave the same start, only the successes that they share must count.
        if matches!(self.extent, Extent::Prefix { .. }) && self.may_hold(request) {
            self.certain = &self.certain & &other.certain;
        }
    }

    /// Takes in a change that can pass for a compaction. If it leads back to this seal's start, it can as well be a
    /// second compaction to that start, so only the successes that the two share must count.
    pub fn note_return(&mut self, other: &Self, last: &Request, request: &Request) {
        if self.has_prefix(request) && !self.has_prefix(last) {
            self.certain = &self.certain & &other.certain;
        }
    }

    /// Whether the request is known to descend from another branch's compaction.
    pub fn is_stranger_to(&self, request: &Request) -> bool {
        !self.has_anchor(request) && request.history.iter().any(|turn| self.strangers.contains(&turn.number))
    }

    fn has_anchor(&self, request: &Request) -> bool {
        request.history.iter().any(|turn| turn.number == self.anchor)
    }

    fn has_prefix(&self, request: &Request) -> bool {
        matches!(self.extent, Extent::Prefix { turns: (count, hash), .. } if prefixes(&request.history).get(count) == Some(&hash))
    }

    /// Whether the request descends from the compacted history, or looks as if it did.
    pub fn may_hold(&self, request: &Request) -> bool {
        let starts_alike =
            |lines: &[Line]| shared(lines, &request.lines, |line| line.bare_bytes) == lines.len();
        self.has_anchor(request)
            || self.has_prefix(request)
            || matches!(&self.extent, Extent::Prefix { lines, .. } if starts_alike(lines))
    }

    /// The sealed successes that must count in `request`.
    pub fn certain_in(seals: &[Self], request: &Request) -> Calls {
        let holds = |seal: &&Self| {
            // Two compactions that begin alike cannot be told apart.
            let is_rival = |other: &Self| !other.has_anchor(request) && other.may_hold(request);
            seal.has_anchor(request)
                && match &seal.extent {
                    Extent::Block => true,
                    // Tagged text can be the summary itself, so a loader may insist on the same bytes.
                    Extent::Prefix { strict_lines: lines, .. } => {
                        seal.has_prefix(request)
                            && shared(lines, &request.lines, |line| line.bytes) == lines.len()
                    }
                }
                && !seals.iter().any(is_rival)
        };
        seals.iter().filter(holds).flat_map(|seal| seal.certain.iter().copied()).collect()
    }
}
