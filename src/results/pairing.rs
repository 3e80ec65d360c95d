//! Finding the call that a result answers.

use std::collections::{HashMap, VecDeque};

use crate::wire::{Item, Speaker, ToolCall};

/// Calls are parsed only for the responses that are asked about.
pub(super) struct CallFinder<'a> {
    items: &'a [Item<'a>],
    /// The calls of the last response that was asked about, by the place of their results.
    calls: HashMap<(usize, usize), Option<ToolCall>>,
}

impl<'a> CallFinder<'a> {
    pub fn new(items: &'a [Item<'a>]) -> Self {
        Self { items, calls: HashMap::new() }
    }

    pub fn call_of(&mut self, message: usize, result: usize) -> Option<&ToolCall> {
        if !self.calls.contains_key(&(message, result)) {
            let is_assistants = |item: &Item<'_>| item.speaker == Speaker::Assistant;
            let start = self.items.get(..message)?.iter().rposition(is_assistants).map_or(0, |last| last + 1);
            let (before, answers) = self.items.split_at(start);
            let response = before.rsplit(|item| !is_assistants(item)).next()?;
            // Calls with one id pair up with their results in order.
            let mut waiting: HashMap<_, VecDeque<_>> = HashMap::new();
            for call in response.iter().flat_map(Item::tool_calls) {
                waiting.entry(call.id().to_owned()).or_default().push_back(call);
            }
            self.calls.clear();
            for (message, item) in (start..).zip(answers).take_while(|(_, item)| !is_assistants(item)) {
                for (result, (id, _)) in item.results.iter().enumerate() {
                    self.calls
                        .insert((message, result), waiting.get_mut(&**id).and_then(VecDeque::pop_front));
                }
            }
        }
        self.calls.get(&(message, result))?.as_ref()
    }
}
