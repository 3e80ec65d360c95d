//! Finds pairs of tools that do the same job.
//!
//! A tool is compared only with a bounded number of others: those with its subject, with its subject less
//! one word, or with one of its rarest words.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Overlap;
use super::lexicon::WordId;
use super::purpose::ToolPurpose;
use crate::text::verbs::Action;

/// How many tools are taken from each group of candidates, on either side of a tool's own place in it.
const NEIGHBOURS: usize = 8;
const RARE_TERMS: usize = 3;
/// Keeps the report in step with the catalogue where many tools are copies of one.
const PAIRS_PER_TOOL: usize = 4;

/// How alike descriptions must be, as a cosine, when the names agree, nearly agree or differ.
const RELATED: f64 = 0.3;
const ALIKE: f64 = 0.7;
const SAME: f64 = 0.85;
/// Shorter descriptions are alike by chance.
const FEWEST_TERMS: usize = 3;

pub(super) fn find(purposes: &[ToolPurpose<'_>]) -> Vec<Overlap> {
    let weights = Weights::new(purposes);
    let rare: Vec<_> = purposes.iter().map(|purpose| weights.rarest(purpose)).collect();
    let mut by_subject = HashMap::<(Option<Action>, BTreeSet<WordId>), Vec<usize>>::new();
    let mut by_term = HashMap::<WordId, Vec<usize>>::new();
    for (at, (purpose, rare)) in purposes.iter().zip(&rare).enumerate() {
        by_subject.entry((family(purpose), purpose.subject.clone())).or_default().push(at);
        rare.iter().for_each(|term| by_term.entry(*term).or_default().push(at));
    }

    let mut found = BTreeMap::new();
    for (at, (purpose, rare)) in purposes.iter().zip(&rare).enumerate() {
        let subject = &purpose.subject;
        let less = |word: &WordId| subject.iter().copied().filter(|term| term != word).collect();
        let subjects = subject.iter().map(less).chain([subject.clone()]);
        let groups = subjects
            .filter_map(|subject| by_subject.get(&(family(purpose), subject)))
            .chain(rare.iter().filter_map(|term| by_term.get(term)));
        let mut candidates: Vec<_> = groups.flat_map(|group| around(group, at)).collect();
        candidates.sort_unstable_by_key(|&other| (other.abs_diff(at), other));
        candidates.dedup();
        let judged = candidates.into_iter().filter_map(|other| {
            Some(([at.min(other), at.max(other)], judge(purpose, &purposes[other], &weights)?))
        });
        found.extend(judged.take(PAIRS_PER_TOOL));
    }
    let id = |at: usize| purposes[at].tool.id().clone();
    found.into_iter().map(|(pair, reason)| Overlap { tools: pair.map(id), reason: reason.into() }).collect()
}

/// Only tools of one family can cover each other's action.
fn family(purpose: &ToolPurpose<'_>) -> Option<Action> {
    match purpose.action {
        Some(Action::Create | Action::Update | Action::Delete) => Some(Action::Write),
        other => other,
    }
}

fn around(group: &[usize], at: usize) -> impl Iterator<Item = usize> {
    let first = group.partition_point(|&other| other < at).saturating_sub(NEIGHBOURS);
    group.iter().copied().skip(first).take(2 * NEIGHBOURS + 1).filter(move |&other| other != at)
}

fn judge(a: &ToolPurpose<'_>, b: &ToolPurpose<'_>, weights: &Weights) -> Option<&'static str> {
    let same_server = a.tool.id().server() == b.tool.id().server();
    if same_server && (a.gives_way_to(b) || b.gives_way_to(a)) {
        return Some("one is deprecated in favour of the other");
    }
    let is_reverse = a.subject == b.subject
        && a.direction.is_some()
        && b.direction.is_some()
        && a.direction != b.direction;
    if is_reverse || !(a.covers(b) || b.covers(a)) {
        return None;
    }
    let likeness = weights.cosine(&a.opening, &b.opening);
    let is_vague = a.restates_name || b.restates_name;
    // Two products that each have issues or users hold different ones.
    if !same_server && a.is_branded && b.is_branded && (likeness < SAME || is_vague) {
        return None;
    }

    let (broad, narrow) = if a.subject.len() <= b.subject.len() { (a, b) } else { (b, a) };
    let extra = &narrow.subject - &broad.subject;
    let is_nested = broad.subject.is_subset(&narrow.subject);
    if is_nested && extra.is_empty() {
        let is_one_and_all = a.is_plural != b.is_plural
            && matches!(a.action, None | Some(Action::Get))
            && a.required != b.required;
        let names_suffice = !a.subject.is_empty()
            && (same_server || is_vague || (a.action.is_some() && a.tool.id().name() != b.tool.id().name()));
        return (!is_one_and_all && (names_suffice || likeness >= RELATED))
            .then_some("their names mean the same");
    }
    if is_nested && same_server {
        if narrow.action == Some(Action::Update) && broad.options.contains(&extra) {
            return Some("one does what a parameter of the other does");
        } else if a.required != b.required {
            return None;
        } else if narrow.is_variant && likeness >= RELATED {
            return Some("one is a variant of the other");
        }
    }
    let is_alike = a.opening.len().min(b.opening.len()) >= FEWEST_TERMS
        && likeness >= if is_nested { ALIKE } else { SAME };
    (is_alike && !is_set_apart(a, b) && !is_set_apart(b, a))
        .then_some("their descriptions say nearly the same")
}

/// Whether the name and the description share a word that `other` lacks, as `staged` beside `unstaged`.
fn is_set_apart(own: &ToolPurpose<'_>, other: &ToolPurpose<'_>) -> bool {
    let mut named = own.subject.intersection(&own.opening);
    named.any(|term| !other.subject.contains(term) && !other.opening.contains(term))
}

/// The squared inverse document frequency of each term.
struct Weights {
    counts: Vec<usize>,
    squares: Vec<f64>,
}

impl Weights {
    fn new(purposes: &[ToolPurpose<'_>]) -> Self {
        let terms = || purposes.iter().flat_map(|purpose| &purpose.opening);
        let mut counts = vec![0; terms().max().map_or(0, |last| last + 1)];
        terms().for_each(|&term| counts[term] += 1);
        // The added tools keep shared words from weighing nothing in a catalogue of two.
        let square = |&count: &usize| ((purposes.len() + 50) as f64 / (count + 1) as f64).ln_1p().powi(2);
        Self { squares: counts.iter().map(square).collect(), counts }
    }

    /// The rarest terms that some other tool has too.
    fn rarest(&self, purpose: &ToolPurpose<'_>) -> Vec<WordId> {
        let count = |&term: &WordId| self.counts[term];
        let mut shared: Vec<_> = purpose.opening.iter().copied().filter(|term| count(term) > 1).collect();
        shared.sort_by_key(count);
        shared.truncate(RARE_TERMS);
        shared
    }

    fn cosine(&self, a: &BTreeSet<WordId>, b: &BTreeSet<WordId>) -> f64 {
        let sum = |terms: &BTreeSet<WordId>| terms.iter().map(|&term| self.squares[term]).sum::<f64>();
        let shared: f64 = a.intersection(b).map(|&term| self.squares[term]).sum();
        if shared > 0.0 { shared / (sum(a) * sum(b)).sqrt() } else { 0.0 }
    }
}
