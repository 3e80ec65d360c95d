use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, ValidationError};
use serde_json::Value;

use super::work;
use crate::json::{self, Fields};
use crate::registry::schema;
use crate::text;

/// Steps that one `pattern` with look-around or back-references may backtrack. Others run in linear time.
const BACKTRACK_LIMIT: usize = 100_000;
const COMPILED_PATTERN_BYTES: usize = 4 << 20;
const REPORTED_FAULTS: usize = 5;
const VALUES_CHECKED_FOR_ALL_FAULTS: usize = 500;
const EXCERPT_BYTES: usize = 400;

pub(super) struct Validator {
    schema: Value,
    compiled: jsonschema::Validator,
}

impl Validator {
    /// Returns `None` for a schema that cannot be used, which then blocks no call.
    pub fn new(original: &Value) -> Option<Self> {
        let mut schema = self_contained(original);
        if work::loops(&schema) {
            return None;
        }
        // Servers often name no draft, or write an older one than they name.
        let named = Some(Draft::Draft202012.detect(original)).filter(|draft| *draft != Draft::Unknown);
        let drafts = [named.unwrap_or(Draft::Draft202012), Draft::Draft7, Draft::Draft4];
        let compile = |schema: &Value| drafts.into_iter().find_map(|draft| compile(schema, draft));
        let compiled = compile(&schema).or_else(|| {
            // A pattern in another language's syntax should cost only that one check.
            schema::edit_each(&mut schema, &mut |keywords| {
                let alone = keywords.get("pattern").map(|pattern| serde_json::json!({"pattern": pattern}));
                if alone.is_some_and(|alone| compile(&alone).is_none()) {
                    keywords.remove("pattern");
                }
            });
            compile(&schema)
        })?;
        Some(Self { schema, compiled })
    }

    pub fn validate(&self, arguments: &Value) -> Result<(), String> {
        if !work::is_bounded(&self.schema, arguments) {
            return Err(
                "the arguments are too large or too deeply nested to be checked against this schema".into()
            );
        }
        if self.compiled.is_valid(arguments) {
            return Ok(());
        }
        // Sorted keys give the same faults in the same order whichever map serde_json uses.
        let arguments = json::sorted(arguments.clone());
        // The validator gathers every fault before it yields one, which large arguments cannot afford.
        if work::size(&arguments) > VALUES_CHECKED_FOR_ALL_FAULTS {
            return self.compiled.validate(&arguments).map_err(|fault| self.describe(&fault));
        }
        let faults = self.compiled.iter_errors(&arguments).take(REPORTED_FAULTS);
        Err(faults.map(|fault| self.describe(&fault)).collect::<Vec<_>>().join("\n"))
    }

    fn describe(&self, fault: &ValidationError<'_>) -> String {
        let path = match fault.instance_path().as_str() {
            "" => "the top level".into(),
            path => text::excerpt(path, 200),
        };
        let sent = fault.instance().to_string();
        let message = match fault.kind() {
            ValidationErrorKind::Enum { options } => {
                format!("{} is not one of {options}", text::excerpt(&sent, 80))
            }
            _ => fault.masked_with(text::excerpt(&sent, 80)).to_string(),
        };
        let holder =
            fault.schema_path().as_str().rsplit_once('/').and_then(|(holder, _)| self.schema.pointer(holder));
        let excerpt = json::canonical(holder.unwrap_or(&self.schema));
        let line = format!(
            "at {path}: {}. Schema: {}",
            text::excerpt(&message, EXCERPT_BYTES),
            text::excerpt(&excerpt, EXCERPT_BYTES)
        );
        text::inert_json(&line).replace(['\n', '\r'], " ")
    }
}

fn compile(schema: &Value, draft: Draft) -> Option<jsonschema::Validator> {
    let patterns =
        PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT).size_limit(COMPILED_PATTERN_BYTES);
    let options =
        jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns);
    options.with_draft(draft).build(schema).ok()
}

/// The schema with only those references that are pointers into it. Any other admits every value:
/// nothing is fetched, and the validator follows no reference that [`work`] has not.
fn self_contained(original: &Value) -> Value {
    let mut known = std::collections::HashSet::new();
    collect_schemas(original, &mut known);
    let mut schema = original.clone();
    schema::edit_each(&mut schema, &mut |keywords| {
        let target = keywords
            .get("$ref")
            .and_then(Value::as_str)
            .and_then(|reference| schema::resolve(original, reference));
        if !target.is_some_and(|target| known.contains(&std::ptr::from_ref(target))) {
            keywords.remove("$ref");
        }
        for key in ["$schema", "$id", "id", "$dynamicRef", "$recursiveRef"] {
            keywords.remove(key);
        }
        // Serialisers write unset keywords as null, which no draft allows.
        keywords.retain(|key, value| !value.is_null() || key == "const");
    });
    json::sorted(schema)
}

fn collect_schemas(schema: &Value, found: &mut std::collections::HashSet<*const Value>) {
    found.insert(std::ptr::from_ref(schema));
    let definitions = schema::DEFINITIONS.iter().filter_map(|key| schema.field(key)?.as_object());
    for inner in schema::children(schema).into_iter().chain(definitions.flat_map(|named| named.values())) {
        collect_schemas(inner, found);
    }
}
