//! What a search query asks for.

use std::collections::HashSet;

use serde_json::Value;

use super::fit;
use crate::error::Error;
use crate::gate::Access;
use crate::json::Fields;
use crate::loader::prompt::wording::{DEFAULT_RESULTS, MAX_RESULTS};
use crate::{limits, registry, score};

/// Names looked up for one query, each of which takes a pass over the catalogue.
const MAX_NAMES: usize = 2 * MAX_RESULTS;
const MAX_REQUIRED_WORDS: usize = 16;
/// Among more words than this, an identifier that no tool has is likelier to be an argument.
const WORDS_AROUND_A_NAME: usize = 2;
/// Names listed in one line of a reply.
pub(super) const LISTED_NAMES: usize = 20;
/// A match that scores less than this share of the best is noise.
const RELATIVE_FLOOR: f32 = 0.2;

pub(crate) struct SearchQuery {
    pub text: String,
    max_results: usize,
}

/// What a query found, among the tools that the model may know of.
#[derive(Default)]
pub(crate) struct Matches {
    /// Within the limit: those named, then the best ranked.
    pub tools: Vec<usize>,
    /// Named, but past the limit.
    pub cut: Vec<usize>,
    /// The best of those that are ranked, but past the limit, and how many those are in all.
    pub more: Vec<usize>,
    pub more_count: usize,
    /// The best ranked, if none fits well enough to be loaded.
    pub weak: Vec<usize>,
    /// What was searched for, if the query had a typo.
    pub corrected: Option<String>,
    /// The query is written as a call of the tool that it names.
    pub is_call: bool,
    pub unknown: Vec<String>,
    /// Names of the host's own tools.
    pub hosts_own: Vec<String>,
    pub ambiguous: Vec<(String, Vec<usize>)>,
    pub scores: Vec<f32>,
    pub fallback: Option<Error>,
}

impl SearchQuery {
    /// Fails with what the model should change.
    pub fn parse(arguments: &Value) -> Result<Self, String> {
        let text = arguments.text("query").map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or("`query` must be a string, such as `select:name` or some keywords")?;
        limits::ensure("the query", text.len(), limits::QUERY_BYTES, "bytes")
            .map_err(|error| error.to_string())?;
        let max_results = match arguments.field("max_results") {
            None => DEFAULT_RESULTS,
            Some(count) => {
                let count = count
                    .as_f64()
                    .or_else(|| count.as_str()?.trim().parse().ok())
                    .filter(|count| *count >= 1.0);
                (count.ok_or("`max_results` must be a number from 1 up")? as usize).min(MAX_RESULTS)
            }
        };
        Ok(Self { text: text.to_owned(), max_results })
    }

    /// The text that is scored, unless the query only selects by name.
    pub fn scored_text(&self) -> Option<String> {
        self.selected().is_none().then(|| {
            self.text
                .split_whitespace()
                .map(|word| word.trim_start_matches('+'))
                .collect::<Vec<_>>()
                .join(" ")
        })
    }

    fn selected(&self) -> Option<&str> {
        self.text
            .split_once(':')
            .filter(|(word, _)| word.trim().eq_ignore_ascii_case("select"))
            .map(|(_, names)| names)
    }

    /// The names in a query of the form `name(arguments)`, or several such calls. A small model writes that when it
    /// means to call the tools.
    fn called(&self) -> Vec<&str> {
        let (mut names, mut depth) = (Vec::new(), 0_usize);
        for piece in self.text.split_inclusive(['(', ')']) {
            let Some(before) = piece.strip_suffix('(') else {
                depth = depth.saturating_sub(1);
                continue;
            };
            // Brackets inside a call belong to its arguments.
            if depth == 0 {
                // An assignment may stand before any call, and other words only between two calls.
                let joins =
                    |c: char| c == '=' || (!names.is_empty() && (c.is_whitespace() || ",;".contains(c)));
                names.extend(before.rsplit(joins).next().map(str::trim_start));
            }
            depth += 1;
        }
        let are_calls = self.text.ends_with(')')
            && !names.iter().any(|name| name.is_empty() || name.contains(char::is_whitespace));
        names.truncate(if are_calls { MAX_RESULTS } else { 0 });
        names
    }

    pub fn run(&self, access: &Access<'_>) -> Matches {
        let resolve =
            |name: &str| registry::names::resolve(access.gate.registry(), name, |tool| access.may_name(tool));
        let mut matches = Matches::default();
        let Some(list) = self.selected() else {
            self.called().into_iter().for_each(|name| matches.add_named(name, resolve(name)));
            return if matches.named() > matches.unknown.len() {
                Matches { is_call: true, ..matches }
            } else {
                self.search(access, resolve)
            };
        };
        let mut seen = HashSet::new();
        for piece in list
            .split([',', '\n'])
            .map(unquoted)
            .filter(|piece| !piece.is_empty() && seen.insert(*piece))
            .take(MAX_NAMES)
        {
            // A name may hold spaces, so the piece is tried whole before its words are.
            let found = resolve(piece);
            if found.is_empty() && piece.contains(' ') && piece.split_whitespace().all(looks_like_a_name) {
                let words =
                    piece.split_whitespace().map(unquoted).take(MAX_NAMES.saturating_sub(matches.named()));
                words.for_each(|word| matches.add_named(word, resolve(word)));
            } else {
                matches.add_named(piece, found);
            }
        }
        matches.cut = matches.tools.split_off(matches.tools.len().min(MAX_RESULTS));
        matches
    }

    fn search(&self, access: &Access<'_>, resolve: impl Fn(&str) -> Vec<usize>) -> Matches {
        let words = self
            .text
            .split(|c: char| c.is_whitespace() || c == ',')
            .map(unquoted)
            .filter(|word| !word.is_empty());
        let (required, words): (Vec<_>, Vec<_>) =
            words.partition(|word| word.len() > 1 && word.starts_with('+'));
        let ranker = &access.gate.ranker;
        let required: Vec<_> = required
            .iter()
            .take(MAX_REQUIRED_WORDS)
            .map(|word| ranker.lexical.containing(word.trim_start_matches('+')))
            .collect();
        let has_required =
            |tool: usize| required.iter().all(|containing| containing.get(tool) == Some(&true));

        // A plain word counts as a name only where the query is nothing else, since tools are also called `find` or `count`.
        let only_names = required.is_empty() && words.iter().all(|word| looks_like_a_name(word));
        let mut matches = Matches::default();
        for word in words.iter().filter(|word| looks_like_a_name(word)).take(MAX_NAMES) {
            let mut found = resolve(word);
            found.retain(|&tool| has_required(tool));
            let is_the_point = is_identifier(word) && words.len() <= WORDS_AROUND_A_NAME + 1;
            if only_names || is_the_point || !found.is_empty() {
                matches.add_named(word, found);
            }
        }
        if !only_names {
            let whole = resolve(&words.join(" "));
            let each: Vec<_> = words
                .iter()
                .take(MAX_NAMES)
                .map(|word| resolve(word))
                .take_while(|found| !found.is_empty())
                .collect();
            let plain = if whole.is_empty() && each.len() == words.len() { each.concat() } else { whole };
            plain
                .into_iter()
                .filter(|&tool| has_required(tool) && access.lists(tool))
                .for_each(|tool| matches.add(tool));
        }
        matches.cut = matches.tools.split_off(matches.tools.len().min(self.max_results));
        // A name that no tool has is answered with suggestions, and never with another tool.
        let only_identifiers = only_names
            && !words.is_empty()
            && words.iter().all(|word| is_identifier(word) || has_server(access, word));
        if (only_names && matches.unknown.len() < words.len()) || only_identifiers {
            return matches;
        }

        let fit::Ranked { scores, fallback, fits, corrected } =
            fit::rank(access, &self.scored_text().unwrap_or_default());
        // Having every required word is a match, whatever the scorer makes of the rest.
        let bonus = if required.is_empty() { 0.0 } else { 1.0 };
        let mut merits: Vec<_> = scores.iter().map(|score| score + bonus).collect();
        let is_match = |tool| has_required(tool) && access.lists(tool);
        let floor = score::top(&merits, 1, is_match).first().map_or(0.0, |(_, best)| best * RELATIVE_FLOOR);
        let ambiguous = matches.ambiguous.iter().flat_map(|(_, tools)| tools);
        for &named in matches.tools.iter().chain(&matches.cut).chain(ambiguous) {
            merits.get_mut(named).into_iter().for_each(|merit| *merit = 0.0);
        }
        let mut count = 0;
        for (tool, merit) in merits.iter_mut().enumerate().filter(|(_, merit)| **merit > 0.0) {
            if *merit >= floor && is_match(tool) { count += 1 } else { *merit = 0.0 }
        }
        if !fits && required.is_empty() {
            let shown = if matches.tools.is_empty() { DEFAULT_RESULTS } else { 0 };
            matches.weak = score::top(&merits, shown, |_| true).into_iter().map(|(tool, _)| tool).collect();
            return Matches { scores, fallback, ..matches };
        }
        let room = self.max_results.saturating_sub(matches.tools.len());
        let mut ranked = score::top(&merits, room + LISTED_NAMES, |_| true).into_iter().map(|(tool, _)| tool);
        matches.tools.extend(ranked.by_ref().take(room));
        (matches.more, matches.more_count) = (ranked.collect(), usize::saturating_sub(count, room));
        Matches { scores, fallback, corrected, ..matches }
    }
}

impl Matches {
    fn add_named(&mut self, name: &str, found: Vec<usize>) {
        match *found.as_slice() {
            [] => self.unknown.push(name.to_owned()),
            [tool] => self.add(tool),
            _ => self.ambiguous.push((name.to_owned(), found)),
        }
    }

    fn add(&mut self, tool: usize) {
        if !self.tools.contains(&tool) {
            self.tools.push(tool);
        }
    }

    fn named(&self) -> usize {
        self.tools.len() + self.unknown.len() + self.ambiguous.len()
    }
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(|c: char| c.is_whitespace() || "\"'`()[]{}?!;.:".contains(c))
}

/// Whether a word is written as only code would be: `get_issue` or `getIssue`, but not `iPhone`, `macOS`, `e-mail` or `CI/CD`.
fn is_identifier(word: &str) -> bool {
    let first_part = word.chars().take_while(|c| c.is_lowercase()).count();
    let mut rest = word.chars().skip(first_part);
    let has_hump = rest.next().is_some_and(char::is_uppercase) && rest.next().is_some_and(char::is_lowercase);
    (word.contains('_') && !word.contains("://")) || (first_part >= 3 && has_hump)
}

/// Whether a word is `server/…` for a server that the model may know of.
fn has_server(access: &Access<'_>, word: &str) -> bool {
    let registry = access.gate.registry();
    let server = word.split_once('/').and_then(|(server, _)| registry.server_number(server));
    server.is_some_and(|server| registry.positions_of(server).any(|tool| access.may_name(tool)))
}

/// Whether a word could be a name that stands out from plain words.
fn looks_like_a_name(word: &str) -> bool {
    let has_hump = word.chars().zip(word.chars().skip(1)).any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    has_hump || word.contains(['_', '-', '/', '.', ':'])
}
