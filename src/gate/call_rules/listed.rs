use std::collections::BTreeSet;

use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Match;
use super::amount::Amount;
use super::argument::{self, Doubt, fold_case};
use crate::{json, text};

/// The values that a rule or an attribute lists, indexed so that a long list of arguments is quick to test.
#[derive(Clone, Debug, Default)]
pub(super) struct Listed {
    strings: BTreeSet<String>,
    loose_strings: BTreeSet<String>,
    numbers: BTreeSet<Amount>,
    booleans: BTreeSet<bool>,
    /// The JSON types among the values.
    types: BTreeSet<&'static str>,
}

impl Listed {
    pub fn new(values: &[Value]) -> Self {
        let mut listed = Self::default();
        for value in values {
            listed.types.insert(json::type_name(value));
            listed.strings.extend(value.as_str().map(str::to_owned));
            listed.loose_strings.extend(value.as_str().map(loosely));
            listed.numbers.extend(value.as_number().and_then(Amount::new));
            listed.booleans.extend(value.as_bool());
        }
        listed
    }

    pub fn has(&self, value: &Value) -> Result<Match, Doubt> {
        if let Some(wanted) = self.types.first().filter(|_| !self.types.contains(json::type_name(value))) {
            return Err(argument::wrong_type(wanted, value));
        }
        Ok(match value {
            Value::String(name) if self.strings.contains(name) => Match::Yes,
            Value::String(name) if self.loose_strings.contains(&loosely(name)) => Match::Perhaps,
            Value::String(_) => Match::No,
            Value::Number(_) => self.numbers.contains(&argument::number(value)?).into(),
            Value::Bool(flag) => self.booleans.contains(flag).into(),
            _ => Match::Perhaps,
        })
    }
}

/// As a server might read a name that trims it, normalises Unicode or ignores case.
fn loosely(name: &str) -> String {
    if name.bytes().all(|byte| byte.is_ascii_graphic()) {
        return name.to_ascii_uppercase();
    }
    text::visible(name).trim().nfkc().map(fold_case).collect()
}
