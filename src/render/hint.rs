//! The few words about a value's format without which a call would be valid and yet wrong.

use serde_json::Value;

use super::notation::quoted;
use super::tree::{Kind, Node};
use crate::text;

/// How much of a description is read.
const DESCRIPTION_BYTES: usize = 400;
/// After these words a description turns to exceptions, examples and inner values, whose formats would mislead.
const DIGRESSIONS: [&str; 8] = [" not ", "n't ", ". for ", ". if ", ". use ", ". each ", " or a ", "\n"];
const TEMPLATE_BYTES: usize = 40;
/// How far after the word "format" its template may start, as in "format of 'City, Country'".
const TEMPLATE_DISTANCE: usize = 8;

/// Words in a description, and the hint that they give.
const TIMESTAMPS: [(&str, &str); 2] = [("unix time", "Unix time"), ("epoch", "Unix time")];
const UNITS: [(&str, &str); 7] = [
    ("milliseconds", "milliseconds"),
    ("in ms", "milliseconds"),
    ("in seconds", "seconds"),
    ("in minutes", "minutes"),
    ("in hours", "hours"),
    ("in days", "days"),
    ("in cents", "cents"),
];
const ENCODINGS: [(&str, &str); 11] = [
    ("iso 8601", "ISO 8601"),
    ("iso-8601", "ISO 8601"),
    ("iso8601", "ISO 8601"),
    ("rfc 3339", "RFC 3339"),
    ("rfc3339", "RFC 3339"),
    ("iso 3166", "ISO 3166"),
    ("json string", "JSON"),
    ("json array", "JSON"),
    ("json object", "JSON"),
    ("comma-separated", "comma-separated"),
    ("comma separated", "comma-separated"),
];

/// The hint for a value of the type `shown`, whose schema is `node`. There is none if the key says as much.
pub(super) fn of(key: &str, node: &Node, shown: &Kind) -> Option<String> {
    let description = text::head(node.description.as_deref().unwrap_or_default(), DESCRIPTION_BYTES);
    // ASCII only, so that positions in it are positions in the description.
    let mut lower = description.to_ascii_lowercase();
    lower.truncate(DIGRESSIONS.iter().filter_map(|words| lower.find(words)).min().unwrap_or(lower.len()));
    let description = text::head(description, lower.len());
    let mentioned = |phrases: &[(&str, &str)]| {
        phrases.iter().find(|(phrase, _)| lower.contains(phrase)).map(|(_, hint)| (*hint).to_owned())
    };
    let hint = match shown {
        Kind::Integer | Kind::Number => {
            let parts = [mentioned(&TIMESTAMPS), mentioned(&UNITS)];
            parts.into_iter().flatten().reduce(|time, unit| format!("{time}, {unit}"))
        }
        Kind::String => template(description, &lower)
            .or_else(|| date_pattern(description))
            .map(quoted)
            .or_else(|| declared_format(node))
            .or_else(|| mentioned(&ENCODINGS))
            .or_else(|| mentioned(&TIMESTAMPS)),
        _ => None,
    };
    hint.filter(|hint| !key.to_lowercase().contains(&hint.to_lowercase()))
}

/// Of the standard formats, those of time. A model writes a URL or an address well unasked.
fn declared_format(node: &Node) -> Option<String> {
    let alternatives = if let Kind::Union(members) = &node.kind { members.as_slice() } else { &[] };
    match [node]
        .into_iter()
        .chain(alternatives)
        .find_map(|node| node.keywords.get("format"))
        .and_then(Value::as_str)?
    {
        "date" => Some(quoted("YYYY-MM-DD")),
        "date-time" => Some("RFC 3339".into()),
        "time" => Some(quoted("HH:MM:SSZ")),
        "duration" => Some("ISO 8601 duration".into()),
        _ => None,
    }
}

/// The quoted text right after "format" or "formatted".
fn template<'a>(description: &'a str, lower: &str) -> Option<&'a str> {
    lower.match_indices("format").find_map(|(at, word)| {
        let rest = description.get(at + word.len()..)?;
        let (start, quote) = rest.match_indices(['\'', '"', '`']).next()?;
        let (template, _) = rest.get(start + 1..)?.split_once(quote)?;
        // A template has several parts. A single word is more likely one of several output formats.
        let has_parts = template.contains(|c: char| !c.is_alphabetic());
        (start <= TEMPLATE_DISTANCE && has_parts && template.len() <= TEMPLATE_BYTES).then_some(template)
    })
}

/// The first run of words such as `YYYY-MM-DD HH:MM`.
fn date_pattern(description: &str) -> Option<&str> {
    let is_pattern =
        |word: &str| ["yyyy", "hh:mm"].iter().any(|part| word.to_ascii_lowercase().contains(part));
    let mut run: Option<(usize, usize)> = None;
    let mut start = 0;
    for word in description.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !"-/:.".contains(c)) {
        let end = start + word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len();
        match (is_pattern(word), run) {
            (true, _) => run = Some((run.map_or(start, |(first, _)| first), end)),
            (false, Some(_)) => break,
            (false, None) => {}
        }
        start += word.len();
    }
    run.and_then(|(start, end)| description.get(start..end)).filter(|run| run.len() <= TEMPLATE_BYTES)
}
