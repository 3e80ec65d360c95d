//! What is embedded, and what a cosine is worth.

use crate::json::Fields;
use crate::registry::Tool;

/// The cosines that score 0 and 1 unless the host says otherwise.
pub(super) const COSINE_RANGE: (f32, f32) = (0.0, 1.0);

/// The texts that stand for a tool, each with its most telling words first. The best match counts.
pub(super) fn tool_texts(tool: &Tool) -> Vec<String> {
    let name = format!("{} {}", spaced(tool.id().server()), spaced(tool.id().name()));
    let about = if tool.description().trim().is_empty() { tool.summary() } else { tool.description() };
    let schema = tool.input_schema();
    let properties = schema.field("properties").and_then(|properties| properties.as_object());
    let parameters: Vec<_> = properties.into_iter().flatten().map(|(name, _)| spaced(name)).collect();
    let mut text = format!("{name}: {}", about.trim());
    if !parameters.is_empty() {
        text = format!("{text} ({})", parameters.join(", "));
    }
    std::iter::once(text).chain(tool.examples().iter().cloned()).collect()
}

/// A cosine as a score in `0..=1`.
pub(super) fn score(cosine: f32, (unrelated, identical): (f32, f32)) -> f32 {
    ((cosine - unrelated) / (identical - unrelated)).clamp(0.0, 1.0)
}

/// `listOpen_issues` as `list Open issues`.
fn spaced(identifier: &str) -> String {
    let mut words = String::with_capacity(identifier.len() + 4);
    let mut after_lowercase = false;
    for c in identifier.chars() {
        if after_lowercase && c.is_uppercase() {
            words.push(' ');
        }
        words.push(if matches!(c, '_' | '-' | '.' | '/') { ' ' } else { c });
        after_lowercase = c.is_lowercase();
    }
    words
}
