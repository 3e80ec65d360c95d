//! Cutting a request into the segments that a provider caches, and counting their tokens.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tool_attention::Dialect;

use super::bill::{self, Part, SYSTEM, Segment, digest};
use super::messages::{self, SYSTEM_TEXT};

/// The keys of a request that hold its system text, where that is not a message.
const SYSTEM_KEYS: [&str; 3] = ["system", "instructions", "systemInstruction"];
/// Keys whose values the model does not read as text.
const UNREAD: [&str; 3] = ["cache_control", "prompt_cache_breakpoint", "cachePoint"];

/// What each block counts as. The host's have stated sizes, and the loader's are counted when first seen.
#[derive(Default)]
pub struct Meter(HashMap<u64, (usize, Part)>);

impl Meter {
    /// Sets what each block of one of the host's messages counts as.
    pub fn price(&mut self, message: &Value, tokens: usize, part: Part) {
        self.0.extend(blocks(message).map(|(digest, _)| (digest, (tokens, part))));
    }

    /// The segments of `sent`, which the loader made of the host's request `own`.
    pub fn segments(&mut self, dialect: Dialect, own: &Value, sent: &Value) -> Vec<Segment> {
        let tools = messages::declared(sent).map(|tool| unmarked(tool).to_string());
        let mut opening: Vec<_> =
            tools.map(|tool| self.segment(digest(&tool), || bill::count(&tool))).collect();
        for system in SYSTEM_KEYS.iter().filter_map(|key| sent.get(key)) {
            let text = messages::strings(&unmarked(system)).concat();
            opening.push(
                self.segment(digest(&text), || bill::count(&text).saturating_sub(bill::count(SYSTEM_TEXT))),
            );
        }
        let history_of = |request| history(request, dialect).iter().flat_map(blocks);
        let read: Vec<_> = history_of(sent).collect();
        let unchanged: HashSet<_> = read.iter().map(|(digest, _)| *digest).collect();
        let mut hosts = history_of(own).peekable();
        let mut history = vec![SYSTEM];
        for (digest, text) in read {
            // A block of the host's that was not sent as it is has text of the loader's at its end.
            match hosts.next_if(|(own, _)| *own == digest || !unchanged.contains(own)) {
                Some((own_digest, own)) if own_digest != digest => {
                    let own_segment = self.segment(own_digest, || bill::count(&own));
                    let addition =
                        self.segment(digest, || bill::count(&text).saturating_sub(bill::count(&own)));
                    history.push(own_segment);
                    if own_segment.part == Part::System { &mut opening } else { &mut history }.push(addition);
                }
                _ => history.push(self.segment(digest, || bill::count(&text))),
            }
        }
        opening.extend(history);
        opening
    }

    fn segment(&mut self, digest: u64, count: impl FnOnce() -> usize) -> Segment {
        let (tokens, part) = *self.0.entry(digest).or_insert_with(|| (count(), Part::Tools));
        Segment { digest, tokens, part }
    }
}

/// The digest and the text of each block. The digest covers the role, since both sides can say the same.
fn blocks(message: &Value) -> impl Iterator<Item = (u64, String)> {
    messages::blocks(message).map(|block| {
        let text = match block["text"].as_str().or(block["content"].as_str()) {
            Some(text) => text.to_owned(),
            // A block that declares tools is read as JSON.
            None if block.get("tool").or(block.get("tools")).is_some() => unmarked(block).to_string(),
            None => messages::strings(&unmarked(block)).join(" "),
        };
        let call = ["tool_use_id", "tool_call_id"].map(|key| block[key].as_str().or(message[key].as_str()));
        (digest(&(message["role"].as_str(), call, &text)), text)
    })
}

/// `value` without its cache markers, which move from one request to the next.
fn unmarked(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(unmarked).collect(),
        Value::Object(fields) => {
            let read = fields.iter().filter(|(key, _)| !UNREAD.contains(&key.as_str()));
            read.map(|(key, inner)| (key.clone(), unmarked(inner))).collect()
        }
        other => other.clone(),
    }
}

fn history(request: &Value, dialect: Dialect) -> &[Value] {
    messages::list(&request[messages::history_key(dialect)])
}
