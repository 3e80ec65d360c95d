//! The cost model: what a provider with a prompt cache charges for a series of requests.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;
use tool_attention::Tool;

pub const SYSTEM_TOKENS: usize = 2_000;
/// For one call and its result together.
pub const STEP_TOKENS: usize = 500;
pub const REPLY_TOKENS: usize = 80;

/// What a token costs, as a multiple of its price without a cache.
#[derive(Clone, Copy, clap::Args)]
pub struct Prices {
    /// The price of a cached token, as a multiple of the plain price.
    #[arg(long, default_value = "0.1", value_name = "PRICE", allow_negative_numbers = true)]
    pub cache_read: f64,
    /// The price of a token that is not yet cached.
    #[arg(long, default_value = "1.25", value_name = "PRICE", allow_negative_numbers = true)]
    pub cache_write: f64,
    /// Let each conversation pay to cache its opening.
    #[arg(long)]
    pub cold_cache: bool,
}

pub const USUAL_PRICES: Prices = Prices { cache_read: 0.1, cache_write: 1.25, cold_cache: false };

/// A stretch of a prompt that is cached whole or not at all.
#[derive(Clone, Copy, PartialEq)]
pub struct Segment {
    pub digest: u64,
    pub tokens: usize,
    pub part: Part,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Definitions, the index, notices and searches.
    Tools,
    System,
    Task,
}

pub const SYSTEM: Segment = Segment { digest: 0, tokens: SYSTEM_TOKENS, part: Part::System };

#[derive(Default)]
pub struct Bill {
    previous: Vec<Segment>,
    /// The start that the first requests of all conversations share, which a warm cache holds before any of them.
    opening: Option<Vec<Segment>>,
    read_tokens: usize,
    written_tokens: usize,
    pub conversations: usize,
    pub requests: usize,
    pub tool_tokens: usize,
    pub utilisation_sum: f64,
}

impl Bill {
    pub fn begin_conversation(&mut self) {
        self.previous.clear();
    }

    pub fn charge(&mut self, request: Vec<Segment>) {
        if self.previous.is_empty() {
            self.conversations += 1;
            let before_history =
                || request.split_inclusive(|segment| *segment == SYSTEM).next().unwrap_or_default().to_vec();
            let opening = self.opening.get_or_insert_with(before_history);
            opening.truncate(shared(opening, &request).count());
        }
        let (cached, all) = (tokens(shared(&request, &self.previous)), tokens(&request));
        let of = |part| tokens(request.iter().filter(|segment| segment.part == part));
        self.read_tokens += cached;
        self.written_tokens += all - cached;
        self.requests += 1;
        self.tool_tokens += of(Part::Tools);
        self.utilisation_sum += of(Part::Task) as f64 / all as f64;
        self.previous = request;
    }

    /// Billed input, in tokens at the uncached price.
    pub fn billed(&self, costs: &Prices) -> f64 {
        let opening = if costs.cold_cache { 0 } else { tokens(self.opening.iter().flatten()) };
        let warm = opening * self.conversations;
        costs.cache_read * (self.read_tokens + warm) as f64
            + costs.cache_write * self.written_tokens.saturating_sub(warm) as f64
    }
}

fn shared<'a>(a: &'a [Segment], b: &'a [Segment]) -> impl Iterator<Item = &'a Segment> {
    a.iter().zip(b).take_while(|(a, b)| a.digest == b.digest).map(|(a, _)| a)
}

fn tokens<'a>(segments: impl IntoIterator<Item = &'a Segment>) -> usize {
    segments.into_iter().map(|segment| segment.tokens).sum()
}

/// The tokenizer gives up on a megabyte of white space, which is then estimated.
pub fn count(text: &str) -> usize {
    let encoded = tiktoken_rs::o200k_base_singleton().encode(text, &Default::default());
    encoded.map_or_else(|_| text.len() / 4, |(tokens, _)| tokens.len())
}

/// The tokens of a tool that the gate declares.
pub fn count_declaration(tool: &Tool) -> usize {
    count(&json!({"name": tool.wire_name(), "description": tool.description(), "input_schema": tool.input_schema()}).to_string())
}

pub fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn segment(id: u64, tokens: usize, part: Part) -> Segment {
        Segment { digest: id, tokens, part }
    }

    #[test]
    fn only_the_shared_prefix_is_billed_at_the_cached_rate() {
        let (tool, other) = (segment(1, 1_000, Part::Tools), segment(2, 1_000, Part::Tools));
        let (question, step) = (segment(3, 100, Part::Task), segment(4, 500, Part::Task));
        let mut bill = Bill::default();
        bill.charge(vec![tool, SYSTEM, question]);
        assert!((bill.billed(&USUAL_PRICES) - (300.0 + 125.0)).abs() < 1e-6);
        bill.charge(vec![tool, SYSTEM, question, step]);
        assert!((bill.billed(&USUAL_PRICES) - (425.0 + 310.0 + 625.0)).abs() < 1e-6);
        bill.charge(vec![tool, other, SYSTEM, question, step]);
        assert!((bill.billed(&USUAL_PRICES) - (1_360.0 + 100.0 + 4_500.0)).abs() < 1e-6);
        assert_eq!(bill.tool_tokens, 4_000);
    }

    #[test]
    fn a_cold_cache_and_other_prices_change_the_bill() {
        let mut bill = Bill::default();
        bill.charge(vec![segment(1, 1_000, Part::Tools), SYSTEM, segment(2, 100, Part::Task)]);
        let costs = Prices { cache_read: 0.02, cache_write: 1.0, cold_cache: false };
        assert!((bill.billed(&costs) - (60.0 + 100.0)).abs() < 1e-6);
        assert!((bill.billed(&Prices { cold_cache: true, ..costs }) - 3_100.0).abs() < 1e-6);
    }

    #[test]
    fn an_opening_that_differs_between_conversations_is_not_cached() {
        let mut bill = Bill::default();
        for id in [1, 2] {
            bill.begin_conversation();
            bill.charge(vec![segment(id, 1_000, Part::Tools), SYSTEM]);
        }
        assert!((bill.billed(&USUAL_PRICES) - 2.0 * 3_750.0).abs() < 1e-6);
    }
}
