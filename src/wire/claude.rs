//! What holds for Claude, whichever dialect carries its requests.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::adapt::Tolerance;
use super::cache::{CACHE_CONTROL, Markers};
use super::response::each_mut;
use super::{Digest, Wire, reply};
use crate::json::Fields;

/// The most base64 in one image, and its longest side in pixels.
const IMAGE_BYTES: usize = 5 << 20;
const IMAGE_SIDE: usize = 8_000;
/// With more images than this in a request, none may have a side above [`SIDE_AMONG_MANY`].
const FEW_IMAGES: usize = 20;
const SIDE_AMONG_MANY: usize = 2_000;
/// The most images in a request, and the base64 that they may take of its 32 MB.
const REQUEST_IMAGES: usize = 100;
const REQUEST_IMAGE_BYTES: usize = 28_000_000;

pub(super) const TOLERANCE: Tolerance =
    Tolerance { recursion: true, odd_names: false, unusual_patterns: true };

/// Whether `model` names Claude, as an id or as a gateway's alias.
pub(super) fn is_named_by(model: &str) -> bool {
    let model = model.to_ascii_lowercase();
    ["claude", "anthropic", "opus", "sonnet", "haiku"].iter().any(|word| model.contains(word))
}

/// Claude's newest models think unless they are told not to. `settings` is the object that has the request's `thinking`.
pub(super) fn binds_thinking(is_claude: bool, settings: &Value) -> bool {
    settings.field("thinking").map_or(is_claude, |thinking| thinking["type"] != "disabled")
}

/// `settings` is the object that has the request's `context_management`.
pub(super) fn clears_results(settings: &Value) -> bool {
    let edits = settings["context_management"].list("edits");
    edits.iter().any(|edit| edit.text("type").is_some_and(|kind| kind.starts_with("clear_tool_uses")))
}

/// The assistant's message, without the blank texts that Claude rejects, unless that leaves nothing.
/// White space before thinking stays, since the thinking's signature covers it.
pub(super) fn to_store(mut blocks: Vec<Value>, is_thinking: impl Fn(&Value) -> bool) -> Option<Value> {
    let mut rest = blocks.split_off(blocks.iter().rposition(is_thinking).unwrap_or(0));
    blocks.retain(|block| block["text"] != "");
    rest.retain(|block| block.text("text").is_none_or(|text| !text.trim().is_empty()));
    blocks.append(&mut rest);
    (!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks}))
}

pub(super) fn markers() -> Markers {
    let takes_one = |block: &Value| {
        let excluded = ["thinking", "redacted_thinking", "fallback", "mcp_tool_listing", "refusal"];
        !(excluded.iter().any(|kind| block["type"] == *kind)
            || block["defer_loading"] == true
            || block["text"] == "")
    };
    // The provider looks back over 20 blocks. The margin is for those that a gateway adds.
    Markers {
        key: CACHE_CONTROL,
        value: json!({"type": "ephemeral"}),
        in_tools: true,
        look_back: 18,
        takes_one,
    }
}

pub(super) fn takes_image(base64: &str) -> bool {
    base64.len() <= IMAGE_BYTES && reply::longest_side(base64).is_none_or(|side| side <= IMAGE_SIDE)
}

/// Puts a note in place of each image in a result that would make the request fail. Earlier images stay, and so does a note
/// once a compaction has made room, so the prefix holds. `data` points from an image's block to its base64.
pub(super) fn limit_images(
    wire: &dyn Wire,
    messages: &mut [Value],
    (data, per_message): (&str, usize),
    left_out: &mut BTreeSet<Digest>,
) {
    let is_image = |part: &Value| {
        matches!(part.text("type"), Some("image" | "image_url")) || part.get("image").is_some()
    };
    let (mut count, mut bytes, mut longest, mut follows_result) = (0, 0, 0, false);
    // An image is known by the ids of the last results, and by its number since them.
    let mut place = Digest::default();
    for message in messages {
        let count_before = count;
        if !wire.results(message).is_empty() {
            let ids = wire.read(message).results.into_iter().map(|(id, _)| Digest::of_text(&id));
            place = ids.fold(Digest::default(), Digest::then);
        }
        let mut admit = |part: &mut Value, is_in_result: bool| {
            let base64 = part.pointer(data).and_then(Value::as_str).map_or("", reply::without_url_prefix);
            let (size, side) = (base64.len(), reply::longest_side(base64).unwrap_or(0));
            place = place.then(Digest(size as u64));
            let fits = !left_out.contains(&place)
                && size <= IMAGE_BYTES
                && side <= IMAGE_SIDE
                && (count < FEW_IMAGES || longest.max(side) <= SIDE_AMONG_MANY)
                && count < REQUEST_IMAGES.min(per_message.saturating_add(count_before))
                && bytes + size <= REQUEST_IMAGE_BYTES;
            if fits || !is_in_result {
                (count, bytes, longest) = (count + 1, bytes + size, longest.max(side));
            } else {
                left_out.insert(place);
                *part = wire.profile().text_part("(An image was left out, since it would pass the provider's limits on the size and number of images.)");
            }
        };
        let results = wire.results(message).into_iter().flatten().filter_map(Value::as_array_mut);
        results.flatten().filter(|part| is_image(part)).for_each(|part| admit(part, true));
        // Chat Completions has the images of results in a message after them.
        each_mut(message, "content")
            .filter(|part| is_image(part))
            .for_each(|part| admit(part, follows_result));
        follows_result = message["role"] == "tool";
    }
}
