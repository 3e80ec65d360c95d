//! Reading a call's arguments as the model meant them, and checking them against the tool's original schema.

mod keys;
#[cfg(feature = "validate")]
mod pattern;
mod repair;
mod sent;
mod shape;
mod spelling;
mod types;
#[cfg(feature = "validate")]
mod validate;
#[cfg(feature = "validate")]
mod work;
mod wrappers;

use serde_json::Value;

use self::repair::Repairer;
pub(crate) use self::sent::Sent;
use crate::error::Result;
use crate::registry::Tool;
use crate::text::verbs::Action;
use crate::text::words;
use crate::{json, limits};

const TOO_MUCH_WORK: &str =
    "the arguments are too large or too deeply nested to be checked against this schema";

/// One tool's schema, ready to check calls.
pub(super) struct Checker {
    tool: Tool,
    schema: Value,
    /// The tool's annotations or its name say that it deletes or overwrites, so a lost filter would do harm.
    destroys: bool,
    #[cfg(feature = "validate")]
    validator: Option<validate::Validator>,
}

/// Arguments that a tool may be run with.
pub(crate) struct Accepted {
    pub arguments: Value,
    /// JSON pointers to what was mended. The empty one stands for the form of the whole.
    pub repairs: Vec<String>,
    pub validated: bool,
}

impl Checker {
    pub fn new(tool: &Tool) -> Self {
        let schema = tool.original_schema();
        let verb = words::content_stems(tool.id().name()).iter().find_map(|stem| Action::of_name(stem));
        let hints = tool.hints();
        Self {
            tool: tool.clone(),
            destroys: hints.read_only != Some(true)
                && hints.destructive.unwrap_or(matches!(verb, Some(Action::Delete | Action::Update))),
            #[cfg(feature = "validate")]
            validator: validate::Validator::new(&schema),
            schema,
        }
    }

    /// Fails with what the model should change.
    pub fn check(&self, Sent { mut object, was_mended }: Sent) -> Result<Accepted, String> {
        let mut repairer = Repairer::new(&self.schema, self.destroys);
        if wrappers::unwrap(&self.tool, &repairer.shapes.of(vec![&self.schema]), &mut object)? || was_mended {
            repairer.repairs.push(String::new());
        }
        let mut arguments = Value::Object(object);
        repairer.mend_keys(&mut arguments)?;
        let mut validity = self.validate(&arguments);
        if validity != Some(Ok(())) {
            let before = repairer.repairs.len();
            repairer.mend_types(&mut arguments)?;
            if repairer.repairs.len() > before {
                ensure_bounded(&arguments)?;
                validity = self.validate(&arguments);
            }
        }
        let mut repairs = repairer.repairs;
        repairs.sort_unstable();
        repairs.dedup();
        Ok(Accepted { arguments, repairs, validated: validity.transpose()?.is_some() })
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

fn ensure_bounded(arguments: &Value) -> Result<(), String> {
    json::ensure_bounded("the call", arguments, limits::ARGUMENT_BYTES).map_err(|error| error.to_string())
}
