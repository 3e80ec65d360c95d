use std::collections::HashSet;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError};
use serde_json::{Map, Value};

use super::pattern::{self, Patterns};
use super::work;
use crate::json::{self, Fields};
use crate::registry::schema;
use crate::text;

/// The validator matches keys against `patternProperties` with its own engine, under this limit.
const BACKTRACK_LIMIT: usize = 10_000;
const REPORTED_FAULTS: usize = 5;
const VALUES_CHECKED_FOR_ALL_FAULTS: usize = 500;
const EXCERPT_BYTES: usize = 400;

pub(super) struct Validator {
    schema: Value,
    patterns: Arc<Patterns>,
    compiled: jsonschema::Validator,
    /// The kinds of part that were taken out of the schema, in words for the host.
    pub left_out: Vec<&'static str>,
}

impl Validator {
    /// Takes out of the schema what cannot be used, so that the rest is still checked. `None` if even that fails.
    pub fn new(original: &Value) -> Option<Self> {
        let mut left_out = Vec::new();
        let mut schema = self_contained(original, &mut left_out);
        let values = json::weight(&schema);
        let patterns = Arc::new(Patterns::take_usable(&mut schema));
        if json::weight(&schema) < values {
            left_out.push("a pattern that cannot be read or is past the limit");
        }
        // Servers often name no draft, or write an older one than they name.
        let named = Some(Draft::Draft202012.detect(original)).filter(|draft| *draft != Draft::Unknown);
        let drafts = [named.unwrap_or(Draft::Draft202012), Draft::Draft7, Draft::Draft4];
        let in_any_draft =
            |schema: &Value| drafts.into_iter().find_map(|draft| compile(schema, draft, &patterns));
        let mut compiled = in_any_draft(&schema);
        if compiled.is_none() {
            left_out.push("a keyword with an invalid value");
            drop_invalid_keywords(&mut schema);
        }
        if !left_out.is_empty() {
            drop_negations(&mut schema);
            // A reference may have pointed into what is gone.
            schema = self_contained(&schema, &mut Vec::new());
            compiled = in_any_draft(&schema);
        }
        Some(Self { compiled: compiled?, schema, patterns, left_out })
    }

    pub fn validate(&self, arguments: &Value) -> Result<(), String> {
        work::ensure_bounded(&self.schema, &self.patterns, arguments)?;
        if self.compiled.is_valid(arguments) {
            return Ok(());
        }
        // The validator gathers every fault before it yields one, which large arguments cannot afford.
        if work::size(arguments) > VALUES_CHECKED_FOR_ALL_FAULTS {
            return self.compiled.validate(arguments).map_err(|fault| self.describe(&fault));
        }
        let faults = self.compiled.iter_errors(arguments).take(REPORTED_FAULTS);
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
        PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT).size_limit(2 * pattern::PATTERN_BYTES);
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

/// The schema with only those references that are pointers into it and come to an end. Any other admits every value:
/// nothing is fetched, and the validator follows no reference that [`work`] has not.
fn self_contained(original: &Value, left_out: &mut Vec<&'static str>) -> Value {
    let mut known = HashSet::new();
    collect_schemas(original, &mut known);
    let usable = &known - &work::endless(original);
    let (mut schema, mut has_lost_one) = (original.clone(), false);
    schema::edit_each(&mut schema, &mut |keywords| {
        // Serialisers write unset keywords as null, which no draft allows.
        keywords.retain(|key, value| !value.is_null() || key == "const");
        let target =
            keywords.get("$ref").and_then(|reference| schema::resolve(original, reference.as_str()?));
        let is_usable = target.is_some_and(|target| usable.contains(&std::ptr::from_ref(target)));
        for key in ["$dynamicRef", "$recursiveRef"].into_iter().chain((!is_usable).then_some("$ref")) {
            has_lost_one |= keywords.shift_remove(key).is_some();
        }
        keywords.retain(|key, _| !["$schema", "$id", "id"].contains(&key.as_str()));
    });
    left_out.extend(has_lost_one.then_some("a reference that leads outside the schema or in a circle"));
    schema
}

/// Takes out each value that the latest draft does not allow where it stands.
fn drop_invalid_keywords(schema: &mut Value) {
    let meta_schema = jsonschema::draft202012::meta::validator();
    let faults: Vec<_> =
        meta_schema.iter_errors(schema).map(|fault| fault.instance_path().to_string()).collect();
    for path in faults {
        schema.pointer_mut(&path).map(Value::take);
    }
    schema::edit_each(schema, &mut |keywords| {
        keywords.retain(|key, value| {
            let has_hole = |items: &Vec<Value>| key != "enum" && items.contains(&Value::Null);
            key == "const" || !(value.is_null() || value.as_array().is_some_and(has_hole))
        });
        // A parameter whose schema is invalid is still a parameter.
        let maps = keywords.iter_mut().filter(|(key, _)| schema::holds_named_schemas(key));
        let by_name = maps.filter_map(|(_, map)| map.as_object_mut()).flat_map(Map::values_mut);
        by_name.filter(|inner| inner.is_null()).for_each(|inner| *inner = true.into());
    });
}

/// With a part gone, a schema admits more. Under these keywords that would turn into refusing valid calls.
fn drop_negations(schema: &mut Value) {
    schema::edit_each(schema, &mut |keywords| {
        if let Some(options) = keywords.shift_remove("oneOf") {
            keywords.entry("anyOf").or_insert(options);
        }
        keywords.retain(|key, _| !["not", "if", "maxContains"].contains(&key.as_str()));
    });
}

fn collect_schemas(schema: &Value, found: &mut HashSet<*const Value>) {
    found.insert(std::ptr::from_ref(schema));
    let definitions = schema::DEFINITIONS.iter().filter_map(|key| schema.field(key)?.as_object());
    for inner in schema::children(schema).into_iter().chain(definitions.flat_map(|named| named.values())) {
        collect_schemas(inner, found);
    }
}
