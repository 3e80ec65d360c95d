//! The few words of a parameter's description without which a call would be valid and yet wrong: its choices, unit,
//! format or kind of value. They are recognised by their form. A wrong hint is worse than none, so what is unclear
//! or long is only marked as left out.

mod choices;
mod strings;
mod units;

use serde_json::Value;

use super::notation::{self, quoted};
use super::tree::{Field, Node, Type};
use crate::text;

/// How much of a description is read.
const DESCRIPTION_BYTES: usize = 1_200;
/// After these words a description turns to exceptions, examples and inner values, whose formats would mislead.
const DIGRESSIONS: [&str; 9] =
    [" not ", "n't ", ". for ", ". if ", ". use ", ". each ", " or a ", "\n", " converted "];
/// A clause with one of these names what a value must not be.
#[rustfmt::skip]
const NEGATIONS: [&str; 13] = [
    "not", "t", "no", "never", "cannot", "except", "excluding", "avoid", "invalid", "unsupported", "deprecated", "reserved",
    "forbidden",
];
/// The bytes that the choices of a required and of an optional parameter may take, and the bytes for examples.
const REQUIRED_CHOICES_BYTES: usize = 260;
const OPTIONAL_CHOICES_BYTES: usize = 100;
const EXAMPLES_BYTES: usize = 48;
pub(super) const LEFT_OUT: &str = "…";

/// The hint for `field`, whose type is `shown`. There is none if the key says as much.
pub(super) fn of(field: &Field, shown: &Type, siblings: &[Field]) -> Option<String> {
    // A hint for a list is one for its items.
    let (shown, items) = match (shown, &field.value.kind) {
        (Type::Array(shown), Type::Array(items)) => (&shown.kind, Some(&**items)),
        (Type::Array(shown), _) => (&shown.kind, None),
        _ => (shown, None),
    };
    let nodes = || [&field.value].into_iter().chain(items).flat_map(Node::with_alternatives);
    let descriptions: Vec<_> = nodes().filter_map(|node| node.description.as_deref()).collect();
    let description = descriptions.join("\n");
    let description = text::head(&description, DESCRIPTION_BYTES);
    let keyword = |name: &str| nodes().find_map(|node| node.keywords.get(name));
    let hinter = Hinter { field, siblings, description, key_words: key_words(&field.key) };
    match shown {
        Type::Integer | Type::Number => hinter.of_number(keyword("maximum").is_some()),
        Type::String | Type::Any => hinter.of_string(keyword("format").and_then(Value::as_str)),
        _ => None,
    }
}

struct Hinter<'a> {
    field: &'a Field,
    siblings: &'a [Field],
    description: &'a str,
    key_words: Vec<String>,
}

impl Hinter<'_> {
    /// Bounds that the schema has are left to validation.
    fn of_number(&self, is_bounded: bool) -> Option<String> {
        let epoch = strings::encoding(self.opening()).filter(|encoding| *encoding == "Unix time");
        let unit = units::unit(self.description).filter(|&unit| unit == LEFT_OUT || !self.key_says(unit));
        let range = units::range(self.description).filter(|_| !is_bounded);
        let parts: Vec<_> = [epoch, unit, range.as_deref()].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    fn of_string(&self, format: Option<&str>) -> Option<String> {
        let encoding = strings::encoding(self.opening());
        let template = strings::template(self.opening());
        // In JSON a list is one of keys, and a list that has the template is one of formats.
        let is_of_values = |list: &choices::List<'_>| {
            encoding != Some("JSON")
                && !list.values.iter().all(|value| self.is_key(value))
                && template.is_none_or(|template| !list.values.iter().any(|value| value.contains(template)))
        };
        let encoding = encoding.filter(|encoding| !self.key_says(encoding));
        let examples = match choices::find(self.description).filter(is_of_values) {
            Some(list) if !list.is_open => {
                let choices = self.choices(&list.values);
                return Some(encoding.map_or(choices.clone(), |encoding| format!("{encoding}, {choices}")));
            }
            list => list.map(|list| list.values),
        };
        let form = template.map(quoted).or_else(|| declared_format(format?)).or(encoding.map(str::to_owned));
        let has_values = || examples.as_deref().map_or_else(|| self.names_values(), are_unfamiliar);
        form.or_else(|| some_examples(examples.as_deref().filter(|values| are_unfamiliar(values))?))
            .or_else(|| strings::kind(self.description, &self.key_words))
            .or_else(|| has_values().then(|| LEFT_OUT.into()))
    }

    fn choices(&self, values: &[&str]) -> String {
        let bytes = if self.field.required { REQUIRED_CHOICES_BYTES } else { OPTIONAL_CHOICES_BYTES };
        let mut shown = fitting(values, bytes);
        if shown.len() < values.len() {
            shown = fitting(values, EXAMPLES_BYTES);
            shown.push(LEFT_OUT.into());
        }
        shown.join("|")
    }

    /// Whether the description has values or a syntax in some form that was not recognised.
    fn names_values(&self) -> bool {
        let default = self.field.value.default.as_ref().and_then(Value::as_str);
        // A name such as `list_users` in backticks is that of another tool.
        let is_tool = |value: &str| value.contains('_') && self.description.contains(&format!("`{value}`"));
        let is_news = |value: &str| {
            !value.is_empty() && Some(value) != default && !self.is_key(value) && !is_tool(value)
        };
        let announces =
            |word: String| matches!(word.as_str(), "syntax" | "examples" | "options" | "enum" | "format");
        choices::quoted_spans(self.description).any(|(_, value)| is_news(value))
            || words(self.description).any(announces)
            || self.description.contains("one of")
    }

    /// The description up to its first digression.
    fn opening(&self) -> &str {
        // ASCII only, so that positions in it are positions in the description.
        let lower = self.description.to_ascii_lowercase();
        let digression = DIGRESSIONS.iter().filter_map(|words| lower.find(words)).min();
        text::head(self.description, digression.unwrap_or(lower.len()))
    }

    fn is_key(&self, word: &str) -> bool {
        self.siblings.iter().any(|sibling| sibling.key == word)
    }

    fn key_says(&self, hint: &str) -> bool {
        words(hint).all(|word| is_among(&word, &self.key_words))
    }
}

/// A model writes numbers, URLs and addresses well unasked.
fn are_unfamiliar(values: &[&str]) -> bool {
    !values.iter().any(|value| value.parse::<u64>().is_ok() || value.contains("://") || value.contains('@'))
}

/// Examples that are words may be the very values, so as many as fit are shown. Of others, one shows the form.
fn some_examples(values: &[&str]) -> Option<String> {
    let are_words = values.iter().all(|value| value.chars().all(|c| c.is_alphabetic() || " _-".contains(c)));
    let mut shown = fitting(values, EXAMPLES_BYTES);
    shown.truncate(if are_words { values.len() } else { 1 });
    (!shown.is_empty()).then(|| format!("e.g. {}", shown.join("|")))
}

/// The first values, as the notation writes them, that fit in `bytes`.
fn fitting(values: &[&str], bytes: usize) -> Vec<String> {
    text::fitting(values.iter().map(|&value| notation::value(&value.into())), bytes)
}

/// Of the standard formats, those of time. A model writes a URL or an address well unasked.
fn declared_format(format: &str) -> Option<String> {
    match format {
        "date" => Some(quoted("YYYY-MM-DD")),
        "date-time" => Some("RFC 3339".into()),
        "time" => Some(quoted("HH:MM:SSZ")),
        "duration" => Some("ISO 8601 duration".into()),
        _ => None,
    }
}

/// The parts of a key such as `departureCity`, in lower case. A letter that only numbers it is none.
fn key_words(key: &str) -> Vec<String> {
    words(&text::spaced(&key.replace(char::is_numeric, " "))).filter(|word| word.len() > 1).collect()
}

/// Singular and plural count as the same word.
fn is_among(word: &str, words: &[String]) -> bool {
    words.iter().any(|other| other.trim_end_matches('s') == word.trim_end_matches('s'))
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn ends_with_words(text: &str, cue: &str) -> bool {
    let mut last = text.rsplit(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    cue.rsplit(' ').all(|word| last.next().is_some_and(|own| own.eq_ignore_ascii_case(word)))
}

/// The sentence that `text` leaves unfinished, and whether it is the first.
fn last_sentence(text: &str) -> (&str, bool) {
    let ends = text.rmatch_indices(['.', '\n', '。']).map(|(at, mark)| text.split_at(at + mark.len()));
    let mut ends = ends.filter(|(before, rest)| {
        let is_abbreviation = before.ends_with("e.g.") || before.ends_with("i.e.");
        !before.trim_end().ends_with(':')
            && (!before.ends_with('.') || (rest.starts_with(' ') && !is_abbreviation))
    });
    ends.next().map_or((text, true), |(_, sentence)| (sentence, false))
}

/// Whether the sentence that `before` leaves unfinished is negated.
fn is_negated(before: &str) -> bool {
    words(last_sentence(before).0).any(|word| NEGATIONS.contains(&word.as_str()))
}
