//! Checking a call's arguments against the tool's original schema.

mod repair;
#[cfg(feature = "validate")]
mod validate;
#[cfg(feature = "validate")]
mod work;

use serde_json::Value;

use crate::error::Result;
use crate::registry::Tool;
use crate::{json, limits, text};

/// One tool's schema, ready to check calls.
pub(super) struct Checker {
    schema: Value,
    #[cfg(feature = "validate")]
    validator: Option<validate::Validator>,
}

/// Arguments that a tool may be run with.
pub(crate) struct Accepted {
    pub arguments: Value,
    /// JSON pointers to the strings that were converted.
    pub repairs: Vec<String>,
    pub validated: bool,
}

impl Checker {
    pub fn new(tool: &Tool) -> Self {
        let schema = tool.original_schema();
        Self {
            #[cfg(feature = "validate")]
            validator: validate::Validator::new(&schema),
            schema,
        }
    }

    /// Fails with what the model should change.
    pub fn check(&self, mut arguments: Value) -> Result<Accepted, String> {
        if let Some(Ok(())) = self.validate(&arguments) {
            return Ok(Accepted { arguments, repairs: Vec::new(), validated: true });
        }
        let repairs = repair::convert_strings(&self.schema, &mut arguments);
        ensure_bounded(&arguments)?;
        let validated = self.validate(&arguments).transpose()?.is_some();
        Ok(Accepted { arguments, repairs, validated })
    }

    #[cfg(feature = "validate")]
    fn validate(&self, arguments: &Value) -> Option<Result<(), String>> {
        Some(self.validator.as_ref()?.validate(arguments))
    }

    #[cfg(not(feature = "validate"))]
    fn validate(&self, _: &Value) -> Option<Result<(), String>> {
        None
    }
}

/// Arguments as an object, whether the model sent one, the JSON text of one, or nothing.
pub(crate) fn as_object(sent: &Value) -> Result<Value, String> {
    ensure_bounded(sent)?;
    let value = match sent {
        Value::String(json) if json.trim().is_empty() => Value::Null,
        Value::String(json) => serde_json::from_str(json).map_err(|cause| {
            format!("the arguments are not valid JSON: {}", text::inline(&cause.to_string()))
        })?,
        other => other.clone(),
    };
    ensure_bounded(&value)?;
    match value {
        Value::Null => Ok(Value::Object(serde_json::Map::new())),
        Value::Object(_) => Ok(value),
        other => Err(format!("the arguments are {}, but must be an object", json::type_name(&other))),
    }
}

fn ensure_bounded(arguments: &Value) -> Result<(), String> {
    json::ensure_bounded("the call", arguments, limits::ARGUMENT_BYTES).map_err(|error| error.to_string())
}
