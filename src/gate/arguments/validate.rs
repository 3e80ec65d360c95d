use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError};
use serde_json::Value;

use super::pattern::{self, Patterns};
use super::work;
use crate::json::{self, Fields};
use crate::registry::schema;
use crate::text;

/// The validator matches keys against `patternProperties` with its own engine, under these limits.
const BACKTRACK_LIMIT: usize = 10_000;
const COMPILED_PATTERN_BYTES: usize = 1 << 20;
const REPORTED_FAULTS: usize = 5;
const VALUES_CHECKED_FOR_ALL_FAULTS: usize = 500;
const EXCERPT_BYTES: usize = 400;

pub(super) struct Validator {
    schema: Value,
    patterns: Arc<Patterns>,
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
        let patterns = Arc::new(Patterns::take_usable(&mut schema));
        let compiled = drafts.into_iter().find_map(|draft| compile(&schema, draft, &patterns))?;
        Some(Self { schema, patterns, compiled })
    }

    pub fn validate(&self, arguments: &Value) -> Result<(), String> {
        work::ensure_bounded(&self.schema, &self.patterns, arguments)?;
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

fn compile(schema: &Value, draft: Draft, patterns: &Arc<Patterns>) -> Option<jsonschema::Validator> {
    let for_keys =
        PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT).size_limit(COMPILED_PATTERN_BYTES);
    let options =
        jsonschema::options().offline().should_validate_formats(false).with_pattern_options(for_keys);
    let patterns = patterns.clone();
    let options = options.with_keyword("pattern", move |_, source, _| {
        let source = source.as_str().unwrap_or_default().to_owned();
        Ok(Box::new(PatternKeyword { patterns: patterns.clone(), source }))
    });
    options.with_draft(draft).build(schema).ok()
}

/// `pattern`, by the matcher whose work [`work`] has measured.
struct PatternKeyword {
    patterns: Arc<Patterns>,
    source: String,
}

impl<'i> Keyword<'i> for PatternKeyword {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            return Ok(());
        }
        let sent = Value::from(text::excerpt(instance.as_str().unwrap_or_default(), 80));
        Err(ValidationError::custom(format!(
            "{sent} does not match \"{}\"",
            text::excerpt(&self.source, EXCERPT_BYTES)
        )))
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let mut steps = pattern::MAX_STEPS;
        instance
            .as_str()
            .is_none_or(|text| self.patterns.matches(&self.source, text, &mut steps) == Some(true))
    }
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
