//! Turning `"3"` into `3`, where the schema admits no string and the conversion loses nothing.

use std::collections::HashMap;

use serde_json::Value;

use crate::json::Fields;
use crate::limits;
use crate::registry::schema;

/// A set of JSON types.
type Types = u8;
const STRING: Types = 1;
const INTEGER: Types = 2;
const FRACTION: Types = 4;
const BOOLEAN: Types = 8;
const ARRAY: Types = 16;
const OBJECT: Types = 32;
const ANY: Types = Types::MAX;

/// An `f64` holds every decimal of this many digits.
const EXACT_DIGITS: usize = 15;
/// Schemas visited for one call. Past it, what is left stays as the model sent it.
const STEPS: usize = 4_000_000;

/// Returns the sorted JSON pointers of the values that it converted.
pub(super) fn convert_strings(root: &Value, arguments: &mut Value) -> Vec<String> {
    let mut repairer =
        Repairer { root, admitted: HashMap::new(), steps: 0, path: Vec::new(), repairs: Vec::new() };
    repairer.visit(vec![root], arguments);
    repairer.repairs.sort_unstable();
    repairer.repairs
}

struct Repairer<'a> {
    root: &'a Value,
    admitted: HashMap<*const Value, Types>,
    steps: usize,
    path: Vec<String>,
    repairs: Vec<String>,
}

impl<'a> Repairer<'a> {
    /// `schemas` are all that may describe `value`. One that admits a string is enough to leave a string alone.
    fn visit(&mut self, schemas: Vec<&'a Value>, value: &mut Value) {
        if schemas.is_empty() || self.steps > STEPS || self.path.len() > limits::DEPTH {
            return;
        }
        if let Value::String(text) = value {
            let admitted = schemas.iter().fold(0, |types, schema| types | self.admits(schema, limits::DEPTH));
            let converted = if admitted & STRING == 0 { parse_exactly(text) } else { None };
            let Some(converted) = converted.filter(|converted| type_of(converted) & admitted != 0) else {
                return;
            };
            *value = converted;
            self.repairs.push(self.path.concat());
        }
        let inner: Vec<(String, Option<usize>, &mut Value)> = match value {
            Value::Object(map) => {
                let mut entries: Vec<_> =
                    map.iter_mut().map(|(key, item)| (key.clone(), None, item)).collect();
                entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                entries
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().map(|(at, item)| (at.to_string(), Some(at), item)).collect()
            }
            _ => return,
        };
        let branches = schema::branches(self.root, schemas);
        for (key, index, item) in inner {
            self.steps += branches.len();
            if self.steps > STEPS {
                return;
            }
            let described = branches.iter().filter_map(|branch| match index {
                Some(index) => item_schema(branch, index),
                None => property_schema(branch, &key),
            });
            self.path.push(format!("/{}", key.replace('~', "~0").replace('/', "~1")));
            self.visit(described.collect(), item);
            self.path.pop();
        }
    }

    fn admits(&mut self, schema: &'a Value, depth: usize) -> Types {
        let address = std::ptr::from_ref(schema);
        if let Some(&known) = self.admitted.get(&address) {
            return known;
        }
        let Some(depth) = depth.checked_sub(1) else { return ANY };
        self.admitted.insert(address, ANY);
        let mut types = match schema.get("type") {
            Some(Value::Array(names)) => names.iter().fold(0, |types, name| types | named(name)),
            name => name.map_or(ANY, named),
        };
        types &= schema.get("const").map_or(ANY, type_of);
        if let Some(Value::Array(options)) = schema.get("enum") {
            types &= options.iter().fold(0, |types, option| types | type_of(option));
        }
        for part in schema.list("allOf").iter().chain(schema::target(self.root, schema)) {
            types &= self.admits(part, depth);
        }
        for options in
            [schema.list("anyOf"), schema.list("oneOf")].into_iter().filter(|options| !options.is_empty())
        {
            types &= options.iter().fold(0, |types, option| types | self.admits(option, depth));
        }
        self.admitted.insert(address, types);
        types
    }
}

fn property_schema<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    // A key that a pattern may match is not known to be an additional one.
    let additional = object
        .get("additionalProperties")
        .filter(|schema| schema.is_object() && object.get("patternProperties").is_none());
    object.get("properties").and_then(|properties| properties.get(key)).or(additional)
}

fn item_schema(array: &Value, index: usize) -> Option<&Value> {
    let by_position = array.list("prefixItems").get(index).or(array.list("items").get(index));
    by_position.or(array.get("items").filter(|schema| schema.is_object()))
}

fn named(name: &Value) -> Types {
    match name.as_str() {
        Some("string") => STRING,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | FRACTION,
        Some("boolean") => BOOLEAN,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        Some("null") => 0,
        _ => ANY,
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => 0,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() != 0.0) => FRACTION,
        Value::Number(_) => INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

/// Parses JSON, unless that would round a number or drop a repeated key.
fn parse_exactly(json: &str) -> Option<Value> {
    let value = serde_json::from_str(json).ok()?;
    let (mut in_string, mut escaped) = (false, false);
    let mut outside_strings = json.to_owned();
    outside_strings.retain(|c| {
        let keep = !in_string;
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        keep
    });
    let tokens = outside_strings.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
    let mut numbers = tokens.filter(|token| token.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
    (numbers.all(is_exact) && outside_strings.matches(':').count() == count_keys(&value)).then_some(value)
}

fn is_exact(number: &str) -> bool {
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    }
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
    let digits = mantissa.trim_matches('0').len();
    let Ok(float) = number.parse::<f64>() else { return false };
    digits == 0 || (digits <= EXACT_DIGITS && float.is_normal()) || float.to_string() == number
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(map) => map.len() + map.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}
