//! Finding the tools in a listing, and the parts in a definition, whoever wrote them.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::schema;
use crate::json::{self, Fields, Source};
use crate::{limits, text};

/// MCP's, Anthropic's, Gemini's and OpenAI's names for the input schema.
const SCHEMA_KEYS: [&str; 5] =
    ["inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameters"];
/// Where other formats, such as Docker's catalogue, keep the parameters. A definition's hash covers none of these.
const UNREAD_KEYS: [&str; 8] =
    ["arguments", "args", "args_schema", "argsSchema", "params", "schema", "input", "inputs"];

/// The definitions in a `tools/list` result, its envelope, an array of pages or an array of tools.
/// It stops once there are more than a registry may hold.
pub(super) fn definitions(listing: Source<'_>) -> Result<Vec<Source<'_>>, String> {
    let mut found = Vec::new();
    for entry in listing.items().chain((!listing.is_array()).then_some(listing)) {
        let [name, function, spec, tools, error, result] =
            entry.fields(["name", "function", "toolSpec", "tools", "error", "result"]);
        let [error, result] = [error, result].map(|field| field.filter(|field| !field.is_null()));
        let is_named = name.is_some()
            || [function, spec].into_iter().flatten().any(|body| matches!(body.fields(["name"]), [Some(_)]));
        if is_named && !tools.is_some_and(Source::is_array) {
            found.push(entry);
        } else if let Some(error) = error {
            return Err(format!("the reply is an error: {}", text::excerpt(&cause(error), 200)));
        } else if let Some(page) = page(result.unwrap_or(entry)) {
            // Go writes an empty list as null.
            if !page.is_array() && !page.is_null() {
                return Err(format!("`tools` is {}, not an array", page.type_name()));
            }
            found.extend(page.items().take(limits::TOOLS + 1));
        } else if listing.is_array() {
            found.push(entry);
        } else {
            let found = listing.type_name();
            return Err(format!(
                "expected an array of tools or an object with `tools`, found {found} without them"
            ));
        }
        if found.len() > limits::TOOLS {
            break;
        }
    }
    Ok(found)
}

fn page(result: Source<'_>) -> Option<Source<'_>> {
    result.fields(["tools", "functionDeclarations", "function_declarations"]).into_iter().flatten().next()
}

fn cause(error: Source<'_>) -> String {
    if let Some(message) = error.fields(["message"])[0].and_then(Source::string) {
        return message.into_owned();
    }
    error.build("it", limits::DEFINITION_BYTES).map_or_else(|cause| cause, |error| error.to_string())
}

/// The name of a definition that may be too large to build.
pub(super) fn label(definition: Source<'_>) -> Option<Cow<'_, str>> {
    let [name, function, spec] = definition.fields(["name", "function", "toolSpec"]);
    name.or_else(|| function.or(spec)?.fields(["name"])[0])?.string()
}

/// The object that holds the name: Chat Completions and Bedrock nest it.
pub(crate) fn body(definition: &Value) -> &Value {
    let nested =
        ["function", "toolSpec"].iter().find_map(|key| definition.get(key).filter(|inner| inner.is_object()));
    nested.filter(|_| definition.get("name").is_none()).unwrap_or(definition)
}

/// The input schema exactly as it was sent.
pub(super) fn input_schema(definition: &Value) -> Option<&Value> {
    let schema = SCHEMA_KEYS.iter().find_map(|key| body(definition).field(key))?;
    Some(if definition.get("toolSpec").is_some() { schema.get("json").unwrap_or(schema) } else { schema })
}

pub(super) fn name(definition: &Value) -> Result<&str, String> {
    if !definition.is_object() {
        return Err(format!("it is {}, not an object", json::type_name(definition)));
    }
    let name = string_field(definition, "name")?.ok_or("it has no `name`")?;
    ensure_name(name)?;
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err("its `name` holds a broken character, so its server would not know it".into());
    }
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
    Ok(string_field(definition, "description")?.unwrap_or_default())
}

fn string_field<'a>(definition: &'a Value, key: &str) -> Result<Option<&'a str>, String> {
    let mistyped = |field| format!("its `{key}` is {}, not a string", json::type_name(field));
    body(definition).field(key).map(|field| field.as_str().ok_or_else(|| mistyped(field))).transpose()
}

/// Refuses a tool that its server offers only to an app's interface.
pub(super) fn ensure_for_model(definition: &Value) -> Result<(), String> {
    // Python's SDK writes `meta` unless it is told to use aliases.
    let Some(meta) = definition.field("_meta").or(definition.field("meta")) else { return Ok(()) };
    let is_for_model = match meta["ui"].field("visibility").or(meta.field("ui/visibility")) {
        Some(Value::Array(audiences)) => audiences.iter().any(|audience| audience == "model"),
        Some(audience) => audience == "model",
        None => meta["openai/visibility"] != "private",
    };
    if is_for_model { Ok(()) } else { Err("the visibility in its `_meta` hides it from models".into()) }
}

/// The input schema as standard JSON Schema. Fails on what cannot describe an object of arguments.
pub(super) fn object_schema(definition: &Value) -> Result<Value, String> {
    let Some(sent) = input_schema(definition) else {
        return ensure_no_parameters(definition).map(|()| schema::empty_object());
    };
    let mut schema = match sent {
        Value::Bool(true) => schema::empty_object(),
        Value::Array(items) if items.is_empty() => schema::empty_object(),
        // Java's libraries hold a schema as text, and some servers send it so.
        Value::String(json) if json.trim_start().starts_with('{') => {
            let text = Source::of_text(json)
                .map_err(|cause| format!("its input schema is invalid JSON: {cause}"))?;
            let built = text.build("the input schema", limits::DEFINITION_BYTES)?.into_owned();
            // The definition around it counts as a level. Standardising can double the depth, and serde_json reads only 127.
            json::ensure_bounded("the input schema", &json!([built]), limits::DEFINITION_BYTES)
                .map_err(|error| error.to_string())?;
            schema::standardise(built)
        }
        Value::Object(_) => schema::standardise(sent.clone()),
        other => return Err(format!("its input schema is {}, not an object", json::type_name(other))),
    };
    // Python's word for an object.
    if schema["type"] == "dict" {
        schema["type"] = "object".into();
    }
    if let Some(kind) = schema.field("type").filter(|kind| !schema::names_type(kind, "object")) {
        let kind = text::excerpt(&kind.to_string(), 80).into_owned();
        return Err(format!("its input schema has type {kind}, but arguments are an object"));
    }
    match schema.field("properties") {
        Some(properties) if !properties.is_object() => {
            Err(format!("its `properties` is {}, not an object", json::type_name(properties)))
        }
        _ => Ok(schema),
    }
}

/// Refuses a definition that has no input schema and yet takes arguments.
fn ensure_no_parameters(definition: &Value) -> Result<(), String> {
    if let Some(kind) = definition.text("type").filter(|kind| !matches!(*kind, "function" | "custom")) {
        let kind = text::excerpt(kind, 80);
        return Err(format!(
            "its type `{kind}` is one that a provider defines; leave it in the request's own `tools`"
        ));
    }
    let holds_any =
        |field: &Value| field.get(0).is_some() || field.as_object().is_some_and(|map| !map.is_empty());
    match UNREAD_KEYS.iter().find(|key| holds_any(&body(definition)[**key])) {
        Some(key) => {
            Err(format!("its parameters are under `{key}`; give them as a JSON Schema in `inputSchema`"))
        }
        None => Ok(()),
    }
}
