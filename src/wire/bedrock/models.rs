//! What differs between the models behind Bedrock.

use serde_json::{Value, json};

use crate::json::Fields;
use crate::wire::cache::{CACHE_POINT, Markers};
use crate::wire::response::each_mut;
use crate::wire::{Caching, claude};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Model {
    Claude,
    Nova,
    /// Another vendor's.
    Other,
    /// It is named only in the URL, or stands behind a profile or an alias.
    Unknown,
}

fn id(request: &Value) -> &str {
    request.text("modelId").unwrap_or_default()
}

impl Model {
    pub fn of(request: &Value) -> Self {
        match id(request) {
            id if claude::is_named_by(id) => Self::Claude,
            id if id.contains("nova") => Self::Nova,
            id if id.contains('.') => Self::Other,
            _ if request.pointer("/additionalModelRequestFields/anthropic_beta").is_some() => Self::Claude,
            _ => Self::Unknown,
        }
    }
}

/// A marker fails the request of a model that has no cache.
pub(super) fn markers(request: &Value, caching: Caching) -> Option<Markers> {
    const WITHOUT_CACHE: [&str; 6] = [
        "claude-v",
        "claude-instant",
        "claude-3-haiku",
        "claude-3-sonnet",
        "claude-3-opus",
        "claude-3-5-sonnet",
    ];
    let (model, id) = (Model::of(request), id(request));
    let has_cache = match model {
        Model::Claude => !WITHOUT_CACHE.iter().any(|old| id.contains(old)),
        Model::Nova => true,
        Model::Other => false,
        Model::Unknown => caching != Caching::ByModel,
    };
    fn takes_one(block: &Value) -> bool {
        let is_converted = |document: &Value| document["format"] != "pdf";
        !(block["text"] == ""
            || block.field("reasoningContent").is_some()
            || block.field("document").is_some_and(is_converted))
    }
    let nova_takes_one = |block: &Value| takes_one(block) && !super::is_call_or_result(block);
    // Nova takes no marker among the tools, and may be what a URL or a profile hides.
    let may_be_nova =
        model == Model::Nova || (model == Model::Unknown && (id.is_empty() || id.starts_with("arn:")));
    has_cache.then(|| Markers {
        key: CACHE_POINT,
        value: json!({"type": "default"}),
        in_tools: !may_be_nova,
        takes_one: if model == Model::Nova { nova_takes_one } else { takes_one },
        ..claude::markers()
    })
}

/// Nova takes few keywords at the root of a schema. Calls are still checked against the whole schema.
pub(super) fn trim_schema_for_nova(declaration: &mut Value) {
    if let Some(Value::Object(root)) = declaration.pointer_mut("/toolSpec/inputSchema/json") {
        root.retain(|key, _| matches!(&**key, "type" | "properties" | "required" | "$defs" | "definitions"));
    }
}

/// Only Claude and Nova take an image inside a result. For the others, it follows the results.
pub(super) fn move_images_out_of_results(request: &Value, messages: &mut Vec<Value>) {
    let takes_nothing_beside_results =
        ["meta.", "mistral.", "writer."].iter().any(|vendor| id(request).contains(vendor));
    for mut message in std::mem::take(messages) {
        let results =
            each_mut(&mut message, "content").filter_map(|block| block.pointer_mut("/toolResult/content"));
        let parts =
            results.filter_map(Value::as_array_mut).flatten().filter(|part| part.get("image").is_some());
        let note = || json!({"text": "(An image follows the results.)"});
        let mut images: Vec<_> = parts.map(|part| std::mem::replace(part, note())).collect();
        if takes_nothing_beside_results && !images.is_empty() {
            let between = json!({"role": "assistant", "content": [{"text": "I will look at the images."}]});
            messages.extend([message, between, json!({"role": "user", "content": images})]);
        } else {
            if let Some(Value::Array(blocks)) = message.get_mut("content") {
                blocks.append(&mut images);
            }
            messages.push(message);
        }
    }
}
