//! Tells what a description says of its own tool from what a server says in all of them.

use std::collections::HashMap;

use crate::registry::Tool;
use crate::text::bounded::sentences;

/// Fewer repeats than this are chance.
const MIN_REPEATS: usize = 3;

/// The descriptions of one server's tools, as sentences. Tools are named by their place among those given.
pub(super) struct Descriptions<'a> {
    /// Each tool's sentences, and the position of each in `having`.
    sentences: Vec<Vec<(&'a str, usize)>>,
    /// For each distinct sentence, the tools that have it.
    having: Vec<Vec<u32>>,
}

/// The sentences that are frequent enough to be boilerplate among some of a server's tools.
#[derive(Debug)]
pub(super) struct Repeats(Box<[Box<[u32]>]>);

impl<'a> Descriptions<'a> {
    pub fn of(tools: impl IntoIterator<Item = &'a Tool>) -> Self {
        let (mut numbers, mut having) = (HashMap::new(), Vec::<Vec<u32>>::new());
        let mut number = |sentence: &'a str, tool: u32| {
            let number = *numbers.entry(sentence).or_insert(having.len());
            match having.get_mut(number) {
                Some(tools) if tools.last() == Some(&tool) => {}
                Some(tools) => tools.push(tool),
                None => having.push(vec![tool]),
            }
            (sentence, number)
        };
        let numbered = tools.into_iter().zip(0..).map(|(tool, place)| {
            sentences(tool.description()).into_iter().map(|sentence| number(sentence, place)).collect()
        });
        Self { sentences: numbered.collect(), having }
    }

    /// The sentences of a description: the tool's own, and those that most of the tools have.
    pub fn split(&self, tool: usize) -> (Vec<&'a str>, Vec<&'a str>) {
        let (mut own, mut shared) = (Vec::new(), Vec::new());
        for &(sentence, number) in self.sentences.get(tool).into_iter().flatten() {
            let repeats = self.having.get(number).map_or(0, Vec::len);
            if is_boilerplate(repeats, self.sentences.len()) { &mut shared } else { &mut own }.push(sentence);
        }
        (own, shared)
    }

    pub fn into_repeats(self) -> Repeats {
        Repeats(self.having.into_iter().filter(|tools| tools.len() >= MIN_REPEATS).map(Into::into).collect())
    }
}

impl Repeats {
    /// Whether the `listed` tools, taken alone, have the boilerplate that they have among all. There is a flag for each tool.
    pub fn hold_among(&self, listed: &[bool]) -> bool {
        let count = listed.iter().filter(|&&is_listed| is_listed).count();
        self.0.iter().all(|tools| {
            let repeats = tools.iter().filter(|&&tool| listed.get(tool as usize) == Some(&true)).count();
            repeats == 0 || is_boilerplate(repeats, count) == is_boilerplate(tools.len(), listed.len())
        })
    }
}

fn is_boilerplate(repeats: usize, tools: usize) -> bool {
    repeats >= MIN_REPEATS && 2 * repeats > tools
}
