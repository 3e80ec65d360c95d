//! The tokens that a provider says it billed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Dialect;
use crate::json::Fields;

/// A response's tokens, split by price. The three kinds of input do not overlap, whatever the provider's own fields do.
///
/// [`Dialect::usage`] reads them from a response. With an SDK's own types, fill them in:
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
    fn without_overlap(self) -> Self {
        Self {
            uncached: self.uncached.saturating_sub(self.cache_read).saturating_sub(self.cache_write),
            ..self
        }
    }
}

impl Dialect {
    /// The tokens that a whole response reports, or `None` if it has no count of its input.
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::Dialect;
    ///
    /// let response = json!({"usage": {
    ///     "prompt_tokens": 1200, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 1024},
    /// }});
    /// let usage = Dialect::OpenAiChat.usage(&response).unwrap();
    /// assert_eq!((usage.uncached, usage.cache_read, usage.output), (176, 1024, 30));
    /// ```
    pub fn usage(self, response: &Value) -> Option<TokenUsage> {
        let usage =
            ["usage", "usageMetadata", "usage_metadata"].iter().find_map(|key| response.field(key))?;
        let first = |paths: &[&str]| paths.iter().find_map(|path| count(usage, path));
        let or_zero = |paths: &[&str]| first(paths).unwrap_or(0);
        Some(match self {
            Self::Anthropic => {
                first(&["/input_tokens"])?;
                // A compaction is billed, but left out of the totals.
                let compactions =
                    usage.list("iterations").iter().filter(|step| step.text("type") == Some("compaction"));
                let total = |path| sum(compactions.clone().chain([usage]), path);
                TokenUsage {
                    uncached: total("/input_tokens"),
                    cache_read: total("/cache_read_input_tokens"),
                    cache_write: total("/cache_creation_input_tokens"),
                    cache_write_long: total("/cache_creation/ephemeral_1h_input_tokens"),
                    output: total("/output_tokens"),
                }
            }
            Self::OpenAiChat => TokenUsage {
                uncached: first(&["/prompt_tokens"])?,
                // After OpenAI's own field come those of compatible servers.
                cache_read: first(&[
                    "/prompt_tokens_details/cached_tokens",
                    "/prompt_cache_hit_tokens",
                    "/cache_read_input_tokens",
                    "/cached_tokens",
                ])
                .or_else(|| count(response, "/timings/cache_n"))
                .unwrap_or(0),
                cache_write: or_zero(&[
                    "/prompt_tokens_details/cache_write_tokens",
                    "/cache_creation_input_tokens",
                ]),
                cache_write_long: 0,
                output: or_zero(&["/completion_tokens"]),
            }
            .without_overlap(),
            Self::OpenAiResponses => TokenUsage {
                uncached: first(&["/input_tokens"])?,
                cache_read: or_zero(&["/input_tokens_details/cached_tokens"]),
                cache_write: or_zero(&["/input_tokens_details/cache_write_tokens"]),
                cache_write_long: or_zero(&[
                    "/input_tokens_details/cache_write_tokens_details/ttl_12h_tokens",
                ]),
                output: or_zero(&["/output_tokens"]),
            }
            .without_overlap(),
            Self::Gemini => TokenUsage {
                uncached: first(&["/promptTokenCount", "/prompt_token_count"])?
                    .saturating_add(or_zero(&["/toolUsePromptTokenCount", "/tool_use_prompt_token_count"])),
                cache_read: or_zero(&["/cachedContentTokenCount", "/cached_content_token_count"]),
                output: or_zero(&["/candidatesTokenCount", "/candidates_token_count"])
                    .saturating_add(or_zero(&["/thoughtsTokenCount", "/thoughts_token_count"])),
                ..TokenUsage::default()
            }
            .without_overlap(),
            Self::Bedrock => TokenUsage {
                uncached: first(&["/inputTokens"])?,
                cache_read: or_zero(&["/cacheReadInputTokens"]),
                cache_write: or_zero(&["/cacheWriteInputTokens"]),
                cache_write_long: sum(
                    usage.list("cacheDetails").iter().filter(|detail| detail.text("ttl") == Some("1h")),
                    "/inputTokens",
                ),
                output: or_zero(&["/outputTokens"]),
            },
        })
    }
}

fn count(value: &Value, path: &str) -> Option<u64> {
    let number = value.pointer(path)?;
    // Some clients hold every number as a float.
    number.as_u64().or_else(|| number.as_f64().filter(|count| *count >= 0.0).map(|count| count as u64))
}

fn sum<'a>(values: impl Iterator<Item = &'a Value>, path: &str) -> u64 {
    values.filter_map(|value| count(value, path)).fold(0, u64::saturating_add)
}
