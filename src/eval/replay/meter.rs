//! Cutting a request into the segments that a provider caches, and counting their tokens.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::bill::{self, Part, SYSTEM, Segment};
use crate::json::{self, Fields};
use crate::wire::{Dialect, Digest, as_read};

/// The keys of a request that hold its system text, where that is not a message.
const SYSTEM_KEYS: [&str; 3] = ["system", "instructions", "systemInstruction"];

/// What each block counts as. The host's have stated sizes, and the loader's are counted when first seen.
#[derive(Default)]
pub(super) struct Meter(HashMap<Digest, (usize, Part)>);

impl Meter {
    pub fn price(&mut self, block: Digest, tokens: usize, part: Part) {
        self.0.insert(block, (tokens, part));
    }

    /// The segments of `sent`, which the loader made of the host's request `own`.
    pub fn segments(&mut self, dialect: Dialect, own: &Value, sent: &Value) -> Vec<Segment> {
        let read = as_read(dialect, sent);
        let mut opening: Vec<_> =
            read.tools.into_iter().map(|tool| self.block(Digest::of(tool), tool)).collect();
        for (own, sent) in SYSTEM_KEYS.iter().filter_map(|key| own.get(key).zip(sent.get(key))) {
            opening.extend((own != sent).then(|| self.addition(Digest::of(sent), own, sent)));
        }
        let unchanged: HashSet<_> = read.blocks.iter().map(|(digest, _)| *digest).collect();
        let mut hosts = as_read(dialect, own).blocks.into_iter().peekable();
        let mut history = vec![SYSTEM];
        for (digest, block) in read.blocks {
            // A block of the host's that was not sent as it is has text of the loader's at its end.
            match hosts.next_if(|(own, _)| *own == digest || !unchanged.contains(own)) {
                Some((own_digest, own)) if own_digest != digest => {
                    let (own_segment, addition) =
                        (self.block(own_digest, own), self.addition(digest, own, block));
                    history.push(own_segment);
                    if own_segment.part == Part::System { &mut opening } else { &mut history }.push(addition);
                }
                _ => history.push(self.block(digest, block)),
            }
        }
        opening.extend(history);
        opening
    }

    fn block(&mut self, digest: Digest, block: &Value) -> Segment {
        self.segment(digest, || match block.text("text").or(block.text("content")) {
            Some(text) => bill::count(text),
            None => bill::count(&json::canonical(block)),
        })
    }

    /// The text that the loader added to `own`.
    fn addition(&mut self, digest: Digest, own: &Value, sent: &Value) -> Segment {
        self.segment(digest, || tokens_of_strings(sent).saturating_sub(tokens_of_strings(own)))
    }

    fn segment(&mut self, digest: Digest, count: impl FnOnce() -> usize) -> Segment {
        let (tokens, part) = *self.0.entry(digest).or_insert_with(|| (count(), Part::Tools));
        Segment { digest, tokens, part }
    }
}

fn tokens_of_strings(value: &Value) -> usize {
    match value {
        Value::String(text) => bill::count(text),
        Value::Array(items) => items.iter().map(tokens_of_strings).sum(),
        Value::Object(fields) => fields.values().map(tokens_of_strings).sum(),
        _ => 0,
    }
}
