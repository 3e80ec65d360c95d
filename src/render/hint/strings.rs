//! The format of a string, or the kind of value that it is, as its description gives them.

use super::choices::quoted_spans;
use super::{is_among, words};
use crate::text::{self, english};

const TEMPLATE_BYTES: usize = 40;
/// How far after the word "format" its template may start, as in "format of 'City, Country'".
const TEMPLATE_DISTANCE: usize = 8;
/// The most words that name a kind of value.
const KIND_WORDS: usize = 4;

/// Words in a description, in lower case, and the hint that they give.
const ENCODINGS: [(&str, &str); 16] = [
    ("iso 8601", "ISO 8601"),
    ("iso-8601", "ISO 8601"),
    ("iso8601", "ISO 8601"),
    ("iso format", "ISO 8601"),
    ("rfc 3339", "RFC 3339"),
    ("rfc3339", "RFC 3339"),
    ("iso 3166", "ISO 3166"),
    ("json string", "JSON"),
    ("json array", "JSON"),
    ("json object", "JSON"),
    ("comma-separated", "comma-separated"),
    ("comma separated", "comma-separated"),
    ("in markdown", "Markdown"),
    ("base64", "base64"),
    ("unix time", "Unix time"),
    ("epoch", "Unix time"),
];
/// Ways to identify a thing, where a model would otherwise write its name.
#[rustfmt::skip]
const IDENTIFIERS: [&str; 16] = [
    "id", "ids", "identifier", "uuid", "code", "codes", "zipcode", "postcode", "slug", "symbol", "symbols", "ticker",
    "sha", "hash", "coordinates", "abbreviation",
];
/// Nouns that say nothing of how a value is written.
#[rustfmt::skip]
const GENERAL: [&str; 18] = [
    "name", "names", "list", "array", "type", "kind", "value", "text", "content", "contents", "description", "title",
    "body", "details", "set", "string", "part", "number",
];

/// The pattern after "format", or one such as `YYYY-MM-DD HH:MM`.
pub(super) fn template(description: &str) -> Option<&str> {
    let after_format = description.to_ascii_lowercase().match_indices("format").find_map(|(at, word)| {
        let (span, template) = quoted_spans(description.split_at(at + word.len()).1).next()?;
        // A template has several parts. A single word is more likely one of several output formats.
        (span.start <= TEMPLATE_DISTANCE && template.contains(|c: char| !c.is_alphanumeric()))
            .then_some(template)
    });
    let unquoted = || {
        let (_, rest) = description.split_once("in the format")?;
        let rest = rest.trim_start_matches([':', ' ']);
        let template =
            rest.strip_prefix("of ").unwrap_or(rest).split(". ").next()?.trim_end_matches(['.', ' ']);
        Some(template).filter(|template| template.contains([',', '/', ':']) && !template.contains(['(', ')']))
    };
    after_format
        .or_else(|| date_pattern(description))
        .or_else(unquoted)
        .filter(|found| found.len() <= TEMPLATE_BYTES)
}

/// The first run of words such as `YYYY-MM-DD HH:MM`.
fn date_pattern(description: &str) -> Option<&str> {
    let is_pattern =
        |word: &str| ["yyyy", "hh:mm"].iter().any(|part| word.to_ascii_lowercase().contains(part));
    let parts = description.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"-/:.".contains(c));
    let start = parts.clone().take_while(|word| !is_pattern(word)).map(str::len).sum();
    let length =
        parts.skip_while(|word| !is_pattern(word)).take_while(|word| is_pattern(word)).map(str::len).sum();
    let run = text::head(description.split_at(start).1, length);
    (length > 0).then(|| run.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()))
}

pub(super) fn encoding(description: &str) -> Option<&'static str> {
    let lower = description.to_ascii_lowercase();
    ENCODINGS.iter().find(|(phrase, _)| lower.contains(phrase)).map(|(_, hint)| *hint)
}

/// The noun phrase that opens the description, if it says what the key does not: the "zipcode" of a `city`.
pub(super) fn kind(description: &str, key_words: &[String]) -> Option<String> {
    let clause =
        description.trim_start_matches("(Optional) ").split([',', ';', '.', ':', '(', '\n']).next()?;
    let is_article =
        |word: &&str| ["the", "a", "an", "optional", "unique"].contains(&word.to_lowercase().as_str());
    let clause: Vec<_> = clause.split_whitespace().skip_while(is_article).collect();
    let is_noun = |word: &&&str| **word == "or" || !english::is_filler(&word.to_lowercase());
    let (phrase, rest) = clause.split_at(clause.iter().take_while(is_noun).count());
    let head = phrase.last()?.to_lowercase();
    let identifies = |word: &str| IDENTIFIERS.contains(&word);
    let mut owner = rest.iter().take(KIND_WORDS).flat_map(|word| words(word));
    let belongs_to_key = rest.first() == Some(&"of") && owner.any(|word| key_words.last() == Some(&word));
    let is_news =
        !is_among(&head, key_words) && !key_words.iter().any(|word| identifies(word) || word == "key");
    let is_plain = phrase.iter().all(|word| word.chars().all(|c| c.is_alphanumeric() || c == '-'));
    let is_kind = (identifies(&head) && rest.first() != Some(&"from"))
        || (belongs_to_key && !GENERAL.contains(&head.as_str()));
    (is_kind && is_news && is_plain && phrase.len() <= KIND_WORDS).then(|| phrase.join(" "))
}
