//! Looking into JSON that may still be text, so that only the parts that are wanted are built.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

/// One JSON value.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Built(&'a Value),
    /// Valid JSON, with no white space around it.
    Text(&'a str),
}

impl<'a> Source<'a> {
    /// Checks the syntax of a file's text, and builds nothing.
    pub fn of_text(text: &'a str) -> serde_json::Result<Self> {
        super::parse::<IgnoredAny>(text)?;
        Ok(Self::Text(text.trim_start_matches('\u{feff}').trim()))
    }

    pub fn is_array(self) -> bool {
        self.type_name() == "an array"
    }

    pub fn is_null(self) -> bool {
        self.type_name() == "null"
    }

    /// As [`super::type_name`].
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Built(value) => super::type_name(value),
            Self::Text(text) => match text.chars().next() {
                Some('{') => "an object",
                Some('[') => "an array",
                Some('"') => "a string",
                Some('t' | 'f') => "a boolean",
                Some('n') => "null",
                _ => "a number",
            },
        }
    }

    /// The items, if this is an array.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let (built, text) = match self {
            Self::Built(value) => (value.as_array(), None),
            Self::Text(text) => (None, text.strip_prefix('[')),
        };
        built.into_iter().flatten().map(Self::Built).chain(members(text.unwrap_or_default()).map(Self::Text))
    }

    /// The values of `keys`, found in one pass. Of a repeated key the last counts, as in serde_json.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let text = match self {
            Self::Built(value) => return keys.map(|key| value.get(key).map(Self::Built)),
            Self::Text(text) => text,
        };
        let mut found = [None; N];
        for (key, value) in entries(text) {
            if let Some(at) = keys.iter().position(|wanted| key == *wanted) {
                found[at] = Some(Self::Text(value));
            }
        }
        found
    }

    pub fn string(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Built(value) => value.as_str().map(Cow::Borrowed),
            Self::Text(text) => serde_json::from_str(text).ok().map(Cow::Owned),
        }
    }

    /// The value, unless it is past the limits.
    pub fn build(self, what: &str, max_bytes: usize) -> Result<Cow<'a, Value>, String> {
        let value = match self {
            Self::Built(value) => Cow::Borrowed(value),
            Self::Text(text) => {
                super::ensure_text_bounded(what, text, max_bytes).map_err(|error| error.to_string())?;
                Cow::Owned(serde_json::from_str(text).map_err(|cause| format!("{cause} of {what}"))?)
            }
        };
        super::ensure_bounded(what, &value, max_bytes).map_err(|error| error.to_string())?;
        Ok(value)
    }
}

/// The keys and the values' texts of valid JSON, if it is an object.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = (String, &str)> {
    let mut members = members(text.strip_prefix('{').unwrap_or_default());
    std::iter::from_fn(move || {
        Some((serde_json::from_str(members.next()?).unwrap_or_default(), members.next()?))
    })
}

/// The texts of the values that follow an opening bracket in valid JSON. A key counts as a value.
pub(crate) fn members(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c.is_ascii_whitespace() || c == ',' || c == ':');
        let mut stream = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        stream.next()?.ok()?;
        let (member, after) = rest.split_at_checked(stream.byte_offset())?;
        rest = after;
        Some(member)
    })
}
