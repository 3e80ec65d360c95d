//! The tokens that a provider says it billed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A response's tokens, split by price. The three kinds of input do not overlap, whatever the provider's own fields do.
///
/// [`Dialect::usage`](super::Dialect::usage) reads them from a response. With an SDK's own types, fill them in:
///
/// ```
/// let (prompt_tokens, cached_tokens) = (1200, 1024);
/// let mut usage = tool_attention::wire::TokenUsage::default();
/// (usage.uncached, usage.cache_read) = (prompt_tokens - cached_tokens, cached_tokens);
/// assert_eq!(usage.input(), prompt_tokens);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TokenUsage {
    /// Input that was neither read from the cache nor written to it.
    pub uncached: u64,
    /// Input that was read from the cache.
    pub cache_read: u64,
    /// Input that was written to the cache.
    pub cache_write: u64,
    /// The part of `cache_write` with the longer and dearer lifetime: one hour, or twelve at OpenAI.
    pub cache_write_long: u64,
    /// Output, with thinking.
    pub output: u64,
}

impl TokenUsage {
    /// All input tokens.
    pub fn input(&self) -> u64 {
        self.uncached.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// For a provider whose count of input, so far in `uncached`, includes the cache's.
    pub(super) fn without_overlap(self) -> Self {
        Self {
            uncached: self.uncached.saturating_sub(self.cache_read).saturating_sub(self.cache_write),
            ..self
        }
    }
}

/// The count at the first of `paths` that has one.
pub(super) fn count(value: &Value, paths: &[&str]) -> Option<u64> {
    // Some clients hold every number as a float.
    let read = |number: &Value| {
        number.as_u64().or_else(|| number.as_f64().filter(|count| *count >= 0.0).map(|count| count as u64))
    };
    paths.iter().find_map(|path| read(value.pointer(path)?))
}

pub(super) fn sum<'a>(values: impl IntoIterator<Item = &'a Value>, paths: &[&str]) -> u64 {
    values.into_iter().filter_map(|value| count(value, paths)).fold(0, u64::saturating_add)
}

/// The counts of OpenAI's two dialects, which name their fields after `input` and `output`, and of compatible servers.
pub(super) fn of_openai(usage: &Value, [input, output]: [&str; 2]) -> Option<TokenUsage> {
    let of = |paths: &[&str]| sum([usage], paths);
    let (all_input, details) =
        (count(usage, &[&format!("/{input}_tokens")])?, format!("/{input}_tokens_details"));
    let (stated, reasoning) =
        (of(&[&format!("/{output}_tokens")]), of(&[&format!("/{output}_tokens_details/reasoning_tokens")]));
    // Some servers leave reasoning out of their count of output. It then shows in the total, or is larger than that count.
    let at_least = if reasoning > stated { stated.saturating_add(reasoning) } else { stated };
    let counts = TokenUsage {
        uncached: all_input,
        cache_read: of(&[
            &format!("{details}/cached_tokens"),
            "/prompt_cache_hit_tokens",
            "/cache_read_input_tokens",
            "/cached_tokens",
        ]),
        cache_write: of(&[&format!("{details}/cache_write_tokens"), "/cache_creation_input_tokens"]),
        cache_write_long: of(&[&format!("{details}/cache_write_tokens_details/ttl_12h_tokens")]),
        output: at_least.max(of(&["/total_tokens"]).saturating_sub(all_input)),
    };
    Some(counts.without_overlap())
}
