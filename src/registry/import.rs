//! Finding the tools in a listing, and the parts in a definition, whoever wrote them.

use serde_json::Value;

use crate::json::{self, Fields};
use crate::{limits, text};

/// MCP's, Anthropic's, Gemini's and OpenAI's names for the input schema.
const SCHEMA_KEYS: [&str; 5] =
    ["inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameters"];

/// The definitions in a `tools/list` result, its envelope, an array of pages or an array of tools.
pub(super) fn definitions(listing: &Value) -> Result<Vec<&Value>, String> {
    let entries = listing.as_array().map_or(std::slice::from_ref(listing), Vec::as_slice);
    let mut found = Vec::new();
    for entry in entries {
        if is_definition(entry) {
            found.push(entry);
        } else if let Some(error) = entry.field("error") {
            let cause = error.text("message").map_or_else(|| error.to_string(), str::to_owned);
            return Err(format!("the reply is an error: {}", text::excerpt(&cause, 200)));
        } else if let Some(page) = page(entry) {
            found.extend(
                page.as_array()
                    .ok_or_else(|| format!("`tools` is {}, not an array", json::type_name(page)))?,
            );
        } else if listing.is_array() {
            found.push(entry);
        } else {
            let found = json::type_name(listing);
            return Err(format!(
                "expected an array of tools or an object with `tools`, found {found} without them"
            ));
        }
    }
    Ok(found)
}

fn page(entry: &Value) -> Option<&Value> {
    let result = entry.field("result").unwrap_or(entry);
    ["tools", "functionDeclarations", "function_declarations"].iter().find_map(|key| result.get(key))
}

fn is_definition(entry: &Value) -> bool {
    body(entry).get("name").is_some() && !entry.get("tools").is_some_and(Value::is_array)
}

/// The object that holds the name: Chat Completions and Bedrock nest it.
pub(crate) fn body(definition: &Value) -> &Value {
    let nested =
        ["function", "toolSpec"].iter().find_map(|key| definition.get(key).filter(|inner| inner.is_object()));
    nested.filter(|_| definition.get("name").is_none()).unwrap_or(definition)
}

pub(super) fn input_schema(definition: &Value) -> Option<&Value> {
    let schema = SCHEMA_KEYS.iter().find_map(|key| body(definition).field(key))?;
    Some(if definition.get("toolSpec").is_some() { schema.get("json").unwrap_or(schema) } else { schema })
}

pub(super) fn name(definition: &Value) -> Result<&str, String> {
    if !definition.is_object() {
        return Err(format!("it is {}, not an object", json::type_name(definition)));
    }
    let name = match body(definition).field("name") {
        None => return Err("it has no `name`".into()),
        Some(Value::String(name)) => name,
        Some(other) => return Err(format!("its `name` is {}, not a string", json::type_name(other))),
    };
    ensure_name(name)?;
    Ok(name)
}

pub(super) fn ensure_name(name: &str) -> Result<(), String> {
    limits::ensure("the name", name.len(), limits::NAME_BYTES, "bytes").map_err(|error| error.to_string())?;
    if name.trim().is_empty() {
        return Err("the name is empty".into());
    }
    match name.chars().find(|&c| c.is_control() || text::is_invisible(c)) {
        Some(hidden) => Err(format!("the name holds the invisible character U+{:04X}", u32::from(hidden))),
        None => Ok(()),
    }
}

pub(super) fn description(definition: &Value) -> Result<&str, String> {
    match body(definition).field("description") {
        None => Ok(""),
        Some(Value::String(description)) => Ok(description),
        Some(other) => Err(format!("its `description` is {}, not a string", json::type_name(other))),
    }
}

/// Refuses what cannot describe an object of arguments.
pub(super) fn ensure_object_schema(definition: &Value) -> Result<(), String> {
    let Some(schema) = input_schema(definition) else {
        return match definition.text("type") {
            None | Some("function" | "custom") => Ok(()),
            Some(kind) => Err(format!(
                "its type `{}` is one that a provider defines; leave it in the request's own `tools`",
                text::excerpt(kind, 80)
            )),
        };
    };
    if !schema.is_object() {
        return Err(format!("its input schema is {}, not an object", json::type_name(schema)));
    }
    let allows_object = |kind: &Value| {
        kind == "object"
            || kind == "OBJECT"
            || kind.as_array().is_some_and(|any| any.contains(&"object".into()))
    };
    if let Some(kind) = schema.field("type").filter(|kind| !allows_object(kind)) {
        return Err(format!(
            "its input schema has type {}, but arguments are an object",
            text::excerpt(&kind.to_string(), 80)
        ));
    }
    match schema.field("properties") {
        Some(properties) if !properties.is_object() => {
            Err(format!("its `properties` is {}, not an object", json::type_name(properties)))
        }
        _ => Ok(()),
    }
}
