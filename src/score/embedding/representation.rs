//! What is embedded, and how far a vector can be trusted.

use crate::registry::{Tool, schema};
use crate::text::bounded::sentences;
use crate::text::{self, spaced};

/// More of a description takes longer to embed and ranks no better.
const ABOUT_BYTES: usize = 400;
const PARAMETERS: usize = 10;
/// The confidence of an English model in text of another script.
const FOREIGN: f32 = 0.25;
/// How much each further sentence blurs the one vector of a request.
const BLUR: f32 = 0.35;

/// The texts that stand for a tool, each with its most telling words first. The best match counts.
///
/// They depend on no other tool, since an agent may not be allowed to know of that one.
pub(super) fn tool_texts(tool: &Tool) -> impl Iterator<Item = String> {
    std::iter::once(definition(tool)).chain(tool.examples().iter().cloned())
}

/// `mail send message: Sends an email. (subject, to)`
fn definition(tool: &Tool) -> String {
    let mut about: Vec<_> = tool.host_summary().into_iter().chain(sentences(tool.description())).collect();
    if about.is_empty() {
        about.push(tool.opening());
    }
    let name = format!("{} {}", spaced(tool.id().server()), spaced(tool.id().name()));
    let text = format!("{name}: {}", text::head(&about.join(" "), ABOUT_BYTES));
    let schema = tool.input_schema();
    let parameters = schema::parameters(&schema).into_iter().take(PARAMETERS);
    let parameters: Vec<_> = parameters.map(|(name, _)| spaced(name)).collect();
    if parameters.is_empty() { text } else { format!("{text} ({})", parameters.join(", ")) }
}

/// How far the vector of `text` can be trusted, in `0..=1`.
pub(super) fn confidence(text: &str, english_only: bool) -> f32 {
    let letters = text.chars().filter(|c| c.is_alphabetic());
    let is_latin = |c: &char| matches!(c, 'A'..='\u{24f}' | '\u{1e00}'..='\u{1eff}');
    let unread = if english_only { letters.clone().filter(|c| !is_latin(c)).count() } else { 0 };
    let language = 1.0 - (1.0 - FOREIGN) * unread as f32 / letters.count().max(1) as f32;
    language / (1.0 + BLUR * sentences(text).len().saturating_sub(1) as f32)
}
