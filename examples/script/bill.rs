//! What a provider with a prompt cache charges for a conversation's requests.

use serde_json::Value;

const CACHED_RATE: f64 = 0.1;
const WRITE_RATE: f64 = 1.25;
const SYSTEM_TOKENS: usize = 2_000;
/// For the markup around each text, call and result.
const FRAMING_TOKENS: usize = 10;

#[derive(Default)]
pub struct Bill {
    previous: Vec<String>,
    pub requests: usize,
    /// Input, in tokens at the uncached price.
    pub billed_input: f64,
    pub output: usize,
}

impl Bill {
    /// Charges for an Anthropic request and the message that answers it. Tools and system prompt
    /// are the same in every conversation, so they start out cached.
    pub fn charge(&mut self, request: &Value, answer: &Value) {
        let mut parts = vec![request["tools"].to_string(), blocks(&request["system"]).concat()];
        if self.previous.is_empty() {
            self.previous.clone_from(&parts);
        }
        parts.extend(
            request["messages"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|message| blocks(&message["content"])),
        );
        let shared = parts.iter().zip(&self.previous).take_while(|(now, before)| now == before).count();
        let (cached, fresh) = parts.split_at(shared);
        self.billed_input +=
            CACHED_RATE * (SYSTEM_TOKENS + tokens(cached)) as f64 + WRITE_RATE * tokens(fresh) as f64;
        self.output += tokens(&blocks(&answer["content"]));
        self.requests += 1;
        self.previous = parts;
    }
}

/// What the model reads of each block, without the ids and cache markers.
fn blocks(content: &Value) -> Vec<String> {
    let text = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => format!("{}{}", block["name"], block["input"]),
        Some("tool_result") => blocks(&block["content"]).concat(),
        _ => block["text"].as_str().unwrap_or_default().to_owned(),
    };
    match content {
        Value::String(text) => vec![text.clone()],
        _ => content.as_array().into_iter().flatten().map(text).collect(),
    }
}

fn tokens(parts: &[String]) -> usize {
    parts.iter().map(|part| FRAMING_TOKENS + count(part)).sum()
}

#[cfg(feature = "eval")]
fn count(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}

#[cfg(not(feature = "eval"))]
fn count(text: &str) -> usize {
    text.len().div_ceil(4)
}
