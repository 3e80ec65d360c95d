//! Entries inside the host's messages, for chat templates that insist on alternating roles.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Digest, FRAME_CLOSE, FRAME_OPEN};

const GAP: &str = "\n\n";

/// Puts `text` at the end of `message`, unless that has no content to extend.
pub(super) fn join(message: &mut Value, text: &str, written: &mut BTreeSet<Digest>) -> bool {
    match message.get_mut("content") {
        // Some templates take only a string, so it stays one.
        Some(Value::String(content)) => {
            content.extend([GAP, text]);
            written.insert(Digest::of_text(text));
        }
        Some(Value::Array(parts)) if !parts.is_empty() => {
            let part = json!({"text": text, "type": "text"});
            written.insert(Digest::of(&part));
            parts.push(part);
        }
        _ => return false,
    }
    true
}

/// Takes off a message's text what [`join`] put there.
pub(super) fn unjoin(message: &mut Value, written: &BTreeSet<Digest>) {
    let Some(Value::String(content)) = message.get_mut("content") else { return };
    while content.ends_with(FRAME_CLOSE) {
        let parts = content.rfind(FRAME_OPEN).and_then(|start| content.split_at_checked(start));
        let ours = parts.filter(|(_, entry)| written.contains(&Digest::of_text(entry)));
        let Some(hosts) = ours.and_then(|(before, _)| before.strip_suffix(GAP)) else { return };
        content.truncate(hosts.len());
    }
}
