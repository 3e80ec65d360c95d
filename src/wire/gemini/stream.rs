use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{CALL, FINISH, bare_text, block_reason, either, is_partial};
use crate::json::{self, Fields, slot};
use crate::wire::stream::{Assembly, append_items, append_text, drop_restated, index, note_reason, overlay};

const CITATIONS: [&str; 2] = ["citationMetadata", "citation_metadata"];

#[derive(Debug, Default)]
pub(super) struct GeminiStream {
    envelope: Value,
    candidates: BTreeMap<u64, PartialCandidate>,
}

#[derive(Debug, Default)]
struct PartialCandidate {
    fields: Value,
    parts: Vec<Value>,
}

impl Assembly for GeminiStream {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        overlay(&mut self.envelope, event, &["candidates"]);
        for chunk in event.list("candidates") {
            let at = index(chunk, "index");
            let candidate = self.candidates.entry(at).or_default();
            for part in chunk["content"].list("parts") {
                candidate.add(part)?;
                shown.extend(part.text("text").filter(|_| at == 0 && !is_thought(part)));
            }
            let merged_apart = ["content", CITATIONS[0], CITATIONS[1], FINISH[0], FINISH[1]];
            overlay(&mut candidate.fields, chunk, &merged_apart);
            FINISH.iter().for_each(|key| note_reason(&mut candidate.fields, chunk, key));
            for key in CITATIONS {
                for list in chunk[key].as_object().into_iter().flat_map(Map::keys) {
                    append_items(slot(slot(&mut candidate.fields, key), list), chunk[key].list(list));
                }
            }
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.candidates.values().map(|candidate| candidate.parts.len().max(1)).sum()
    }

    fn finish(mut self: Box<Self>) -> Option<Value> {
        if self.candidates.is_empty() {
            return block_reason(&self.envelope).is_some().then_some(self.envelope);
        }
        let candidates = self.candidates.into_values().map(|PartialCandidate { mut fields, mut parts }| {
            either(&fields, FINISH)?;
            for key in CALL {
                drop_restated(&mut parts, ["id", "name", "args"].map(|field| format!("/{key}/{field}")));
            }
            json::set(&mut fields, "content", json!({"role": "model", "parts": parts}));
            Some(fields)
        });
        json::set(&mut self.envelope, "candidates", candidates.collect::<Option<Vec<_>>>()?);
        Some(self.envelope)
    }
}

impl PartialCandidate {
    fn add(&mut self, part: &Value) -> Result<(), String> {
        if either(part, CALL).is_some_and(is_partial) {
            return Err("`streamFunctionCallArguments` is not supported; turn it off".into());
        }
        // A part with a signature must go back as it came, so only bare texts are joined.
        let is_joinable = |last: &Value| bare_text(last).is_some() && is_thought(last) == is_thought(part);
        match (bare_text(part), self.parts.last_mut()) {
            (Some(""), _) => {}
            (Some(text), Some(last)) if is_joinable(last) => append_text(slot(last, "text"), text),
            _ => self.parts.push(part.clone()),
        }
        Ok(())
    }
}

fn is_thought(part: &Value) -> bool {
    part["thought"] == true
}
