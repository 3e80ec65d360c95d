//! A file of requests, each with its tools and the calls that count as right.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use tool_attention::{ToolCall, ToolId, ToolRegistry, limits};

/// The server under which each request's tools are registered.
const SERVER: &str = "api";

pub struct Request {
    pub id: Value,
    pub user: String,
    pub registry: ToolRegistry,
    tool: String,
    accepted: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `user`, `tools`, `tool` and `accepted`")]
struct Line {
    id: Option<Value>,
    user: String,
    tools: Value,
    tool: String,
    accepted: Map<String, Value>,
}

/// Reads the whole file first, so that a fault in it costs no request.
pub fn read(path: &Path) -> Result<Vec<Request>, String> {
    let mut text = String::new();
    let most = limits::CATALOGUE_BYTES;
    File::open(path)
        .and_then(|file| file.take(most as u64 + 1).read_to_string(&mut text))
        .map_err(|cause| format!("{}: {cause}", path.display()))?;
    if text.len() > most {
        return Err(format!("{} has more than {most} bytes", path.display()));
    }
    let lines = (1..).zip(text.lines().map(|line| line.trim_start_matches('\u{feff}')));
    let requests = lines.filter(|(_, line)| !line.trim().is_empty()).map(|(number, line)| {
        Request::parse(line, number).map_err(|cause| format!("{}, line {number}: {cause}", path.display()))
    });
    let requests: Vec<_> = requests.collect::<Result<_, _>>()?;
    if requests.is_empty() { Err(format!("{} has no requests", path.display())) } else { Ok(requests) }
}

impl Request {
    fn parse(line: &str, number: usize) -> Result<Self, String> {
        let Line { id, user, tools, tool, accepted } = serde_json::from_str(line)
            .map_err(|cause| cause.to_string().replace(" at line 1 column ", " at column "))?;
        let registry = ToolRegistry::builder().server(SERVER, &tools).and_then(|builder| builder.build());
        let registry = registry.map_err(|error| error.to_string())?;
        if let Some(diagnostic) = registry.diagnostics().first() {
            return Err(diagnostic.to_string());
        }
        if registry.get(format!("{SERVER}/{tool}")).is_none() {
            return Err(format!("`tool` is {tool:?}, which is not the name of one of `tools`"));
        }
        if let Some((key, _)) = accepted.iter().find(|(_, values)| !values.is_array()) {
            return Err(format!("`accepted` must give a list of values for {key:?}"));
        }
        Ok(Self { id: id.unwrap_or(number.into()), user, registry, tool, accepted })
    }

    pub fn accepts(&self, tool: &ToolId, arguments: &Value) -> bool {
        tool.name() == self.tool
            && arguments.as_object().is_some_and(|given| fields_match(given, &self.accepted))
    }

    /// Judges a call as the model sent it, directly or through `call_tool`.
    pub fn accepts_as_sent(&self, call: &ToolCall) -> bool {
        let parsed = call.arguments().as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let sent = parsed.as_ref().unwrap_or(call.arguments());
        let (name, arguments) = match sent["name"].as_str() {
            Some(name) if call.name() == "call_tool" => (name, &sent["arguments"]),
            _ => (call.name(), sent),
        };
        self.registry.by_wire_name(name).is_some_and(|tool| self.accepts(tool.id(), arguments))
    }
}

/// `accepted` has a list of values for each key. An empty string among them lets the key be left out.
fn fields_match(given: &Map<String, Value>, accepted: &Map<String, Value>) -> bool {
    given.keys().all(|key| accepted.contains_key(key))
        && accepted.iter().all(|(key, values)| {
            let mut values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice).iter();
            values.any(|value| given.get(key).map_or(value == "", |given| matches(given, value)))
        })
}

fn matches(given: &Value, accepted: &Value) -> bool {
    let folded = |text: &str| text.to_lowercase().replace(|c| " ,./-_*^".contains(c), "");
    match (given, accepted) {
        (Value::String(given), Value::String(accepted)) => folded(given) == folded(accepted),
        (Value::Number(given), Value::Number(accepted)) if given.is_f64() || accepted.is_f64() => {
            given.as_f64() == accepted.as_f64()
        }
        (Value::Array(given), Value::Array(accepted)) => {
            given.len() == accepted.len()
                && given.iter().zip(accepted).all(|(given, one)| matches(given, one))
        }
        (Value::Object(given), Value::Object(accepted)) => fields_match(given, accepted),
        _ => given == accepted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_right_if_each_value_is_an_accepted_one() {
        let accepted =
            json!({"city": ["New York, NY"], "days": [3, ""], "stops": [[{"at": ["a", "b"]}], ""]});
        for (given, is_right) in [
            (json!({"city": "new-york ny"}), true),
            (json!({"city": "New York, NY", "days": 3.0, "stops": [{"at": "B"}]}), true),
            (json!({"days": 3}), false),
            (json!({"city": "New York"}), false),
            (json!({"city": "New York, NY", "days": "3"}), false),
            (json!({"city": "New York, NY", "stops": [{"at": "c"}]}), false),
            (json!({"city": "New York, NY", "unit": "C"}), false),
        ] {
            assert_eq!(matches(&given, &accepted), is_right, "{given}");
        }
    }

    #[test]
    fn a_line_that_could_never_be_answered_is_an_error() {
        let error = |tool, accepted| {
            let line =
                json!({"user": "Hi", "tools": [{"name": "greet"}], "tool": tool, "accepted": accepted});
            Request::parse(&line.to_string(), 1).err().unwrap()
        };
        assert!(error("wave", json!({})).contains("\"wave\""));
        assert!(error("greet", json!({"who": "Ann"})).contains("a list of values"));
    }
}
