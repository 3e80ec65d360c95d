//! What a replay needs to write as the model, and to read as the provider.

use serde_json::Value;

use super::definition::is_deferred;
use super::{Dialect, Digest};
use crate::json::Fields;

pub(crate) enum Said<'a> {
    Text(&'a str),
    Call { id: &'a str, name: &'a str, arguments: &'a Value },
}

/// A request as the model reads it.
pub(crate) struct Read<'a> {
    /// Deferred tools are not among them.
    pub tools: Vec<&'a Value>,
    /// The history's blocks, and the messages that have none. The digest covers the role, since both sides can say the same.
    pub blocks: Vec<(Digest, &'a Value)>,
}

pub(crate) fn as_read(dialect: Dialect, request: &Value) -> Read<'_> {
    let tools =
        request.get("toolConfig").filter(|_| dialect == Dialect::Bedrock).unwrap_or(request).list("tools");
    let history = request.list(dialect.wire().history_key());
    Read {
        tools: parts(tools, &["functionDeclarations"]).filter(|tool| !is_deferred(tool)).collect(),
        blocks: history.iter().flat_map(blocks).collect(),
    }
}

fn blocks(message: &Value) -> impl Iterator<Item = (Digest, &Value)> {
    let role = Digest::of_text(message.text("role").unwrap_or_default());
    parts(std::slice::from_ref(message), &["content", "parts"])
        .map(move |block| (role.then(Digest::of(block)), block))
}

fn parts<'a>(wholes: &'a [Value], keys: &'static [&str]) -> impl Iterator<Item = &'a Value> {
    let split = |whole: &'a Value| {
        keys.iter()
            .map(|key| whole.list(key))
            .find(|list| !list.is_empty())
            .unwrap_or(std::slice::from_ref(whole))
    };
    wholes.iter().flat_map(split).filter(|part| part.get("cachePoint").is_none())
}
