//! Reading a call's arguments as the model meant them, and checking them against the tool's original schema.
//!
//! A repair with one reading is made for any tool. One with a second reading is made only for a tool that only reads.

mod keys;
#[cfg(feature = "validate")]
mod pattern;
mod reading;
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

use std::sync::OnceLock;

use serde_json::Value;

use self::repair::Repairer;
pub(crate) use self::sent::Sent;
pub(super) use self::shape::Shapes;
use super::Risk;
use super::memo::Memo;
use crate::error::Result;
use crate::json::Fields;
use crate::registry::Tool;
use crate::{json, limits};

const TOO_MUCH_WORK: &str =
    "the arguments are too large or too deeply nested to be checked against this schema";

/// What is known of one tool's schema. Each part is worked out at its first use, and shared by all gates.
#[derive(Default)]
pub(super) struct LazyChecker {
    checker: OnceLock<Box<Checker>>,
    is_complete: OnceLock<bool>,
}

/// One tool's schema, ready to check calls.
pub(crate) struct Checker {
    tool: Tool,
    schema: Value,
    claims_to_read: bool,
    /// The server has listed the tool's parameters, if only as an empty list.
    has_parameter_list: bool,
    /// The answers of [`declares`](Self::declares) so far.
    declared: Memo<Vec<String>, bool>,
    #[cfg(feature = "validate")]
    validator: Option<validate::Validator>,
}

/// Arguments that a tool may be run with.
pub(crate) struct Accepted {
    pub arguments: Value,
    /// JSON pointers to what was mended. The empty one stands for the form of the whole.
    pub repairs: Vec<String>,
    /// Whether they were validated against the whole schema.
    pub validated: bool,
}

impl LazyChecker {
    pub fn get(&self, tool: &Tool) -> &Checker {
        self.checker.get_or_init(|| Box::new(Checker::new(tool)))
    }

    /// The parts of the schema that no call is validated against, if the tool does more than read.
    /// The compiled schema is not kept, since most tools are never called.
    pub fn unchecked_parts(&self, tool: &Tool, risk: Risk) -> Option<String> {
        let matters = self.is_complete.get() != Some(&true)
            && !reading::only_reads(risk, reading::claims_to_read(tool));
        let parts = matters.then(|| unchecked_parts(tool))?;
        self.is_complete.get_or_init(|| parts.is_none());
        parts
    }
}

impl Checker {
    fn new(tool: &Tool) -> Self {
        let schema = tool.original_schema();
        Self {
            tool: tool.clone(),
            claims_to_read: reading::claims_to_read(tool),
            has_parameter_list: tool.has_schema() && schema.field("properties").is_some(),
            declared: Memo::default(),
            #[cfg(feature = "validate")]
            validator: validate::Validator::new(&schema),
            schema,
        }
    }

    /// Fails with what the model should change.
    pub fn check(&self, sent: Sent, risk: Risk, from_signature: bool) -> Result<Accepted, String> {
        let Sent { mut object, was_mended, second_reading } = sent;
        let only_reads = reading::only_reads(risk, self.claims_to_read);
        let mut repairer = Repairer::new(&self.tool, &self.schema, only_reads, from_signature);
        let top_level = repairer.shapes.of(vec![&self.schema]);
        if let Some(fault) = second_reading.filter(|_| !only_reads && !top_level.keys.is_empty()) {
            return Err(fault);
        }
        if wrappers::unwrap(&self.tool, &top_level, &mut object)? || was_mended {
            repairer.repairs.push(String::new());
        }
        // An object that lists no keys is free-form, but a tool that lists no parameters has none.
        let is_closed = from_signature || (self.has_parameter_list && !only_reads);
        if let Some(key) = object.keys().next().filter(|_| is_closed && top_level.mentions_no_keys()) {
            return Err(keys::refusal(&top_level, key, None));
        }
        let mut arguments = Value::Object(object);
        repairer.mend_keys(&mut arguments)?;
        let mut validity = self.validate(&arguments);
        if validity != Ok(true) {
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
        Ok(Accepted { arguments, repairs, validated: validity? })
    }

    /// As [`Shapes::declares`], and remembers the answer, since each call asks again for each rule.
    pub fn declares(&self, path: &[String]) -> bool {
        self.declared.get(path, || Shapes::new(&self.schema).declares(path))
    }

    /// Returns whether the whole schema was applied.
    #[cfg(feature = "validate")]
    fn validate(&self, arguments: &Value) -> Result<bool, String> {
        let Some(validator) = &self.validator else { return Ok(false) };
        validator.validate(arguments).map(|()| validator.left_out.is_empty())
    }

    #[cfg(not(feature = "validate"))]
    fn validate(&self, _: &Value) -> Result<bool, String> {
        Ok(false)
    }
}

#[cfg(feature = "validate")]
fn unchecked_parts(tool: &Tool) -> Option<String> {
    match validate::Validator::new(&tool.original_schema()) {
        Some(validator) => (!validator.left_out.is_empty()).then(|| validator.left_out.join(" and ")),
        None => Some("a schema that cannot be compiled".into()),
    }
}

#[cfg(not(feature = "validate"))]
fn unchecked_parts(_: &Tool) -> Option<String> {
    None
}

fn ensure_bounded(arguments: &Value) -> Result<(), String> {
    json::ensure_bounded("the call", arguments, limits::ARGUMENT_BYTES).map_err(|error| error.to_string())
}
