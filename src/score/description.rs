//! Tells what a description says of its own tool from what a server says in all of them.

use std::collections::HashMap;

use crate::registry::Tool;
use crate::text::bounded::sentences;

/// Fewer repeats than this are chance.
const MIN_REPEATS: usize = 3;

/// How often each sentence occurs in the descriptions of one server.
pub(super) struct Boilerplate<'a> {
    repeats: HashMap<&'a str, usize>,
    tools: usize,
}

impl<'a> Boilerplate<'a> {
    pub fn of(tools: &'a [Tool]) -> Self {
        let mut repeats = HashMap::new();
        for tool in tools {
            let mut sentences = sentences(tool.description());
            sentences.sort_unstable();
            sentences.dedup();
            sentences.into_iter().for_each(|sentence| *repeats.entry(sentence).or_default() += 1);
        }
        Self { repeats, tools: tools.len() }
    }

    /// The sentences of a description: the tool's own, and those that most of the server's tools have.
    pub fn split(&self, tool: &'a Tool) -> (Vec<&'a str>, Vec<&'a str>) {
        let is_own = |sentence: &&str| {
            self.repeats.get(sentence).is_none_or(|&n| n < MIN_REPEATS || 2 * n <= self.tools)
        };
        sentences(tool.description()).into_iter().partition(is_own)
    }
}
