//! The loader's text at the end of the system text. Its frame is all that is needed to take it out again, even for a new loader.

use serde_json::{Value, json};

use super::Dialect;
use super::join::{GAP, text_part};
use crate::json::{self, Fields};

const OPEN: &str = "<tool-catalogue-index>\n";
const CLOSE: &str = "\n</tool-catalogue-index>";

/// Returns whether `messages` has gained a first message.
pub(super) fn append(dialect: Dialect, request: &mut Value, messages: &mut Vec<Value>, text: &str) -> bool {
    let framed = format!("{OPEN}{}{CLOSE}", text.replace(OPEN, "").replace(CLOSE, ""));
    // Many chat templates take only one system message.
    let is_new = dialect == Dialect::OpenAiChat && !messages.first().is_some_and(is_system);
    if is_new {
        messages.insert(0, json!({"role": "system"}));
    }
    let Some((holder, key)) = place(dialect, request, messages) else { return false };
    let keeps_string = matches!(dialect, Dialect::OpenAiChat | Dialect::OpenAiResponses);
    let hosts = holder.get_mut(key).map(Value::take).unwrap_or_default();
    let content: Value = match hosts {
        Value::String(hosts) if keeps_string => (hosts + GAP + &framed).into(),
        Value::Null if keeps_string => framed.into(),
        Value::String(hosts) if !hosts.is_empty() => {
            [&hosts, &framed].map(|text| text_part(dialect, text)).into()
        }
        Value::Array(parts) => parts.into_iter().chain([text_part(dialect, &framed)]).collect(),
        _ => [text_part(dialect, &framed)].into(),
    };
    json::set(holder, key, content);
    is_new
}

/// Undoes [`append`], and takes a cache marker on our text with it. Returns whether there was any such text.
pub(super) fn strip(dialect: Dialect, request: &mut Value, messages: &mut Vec<Value>) -> bool {
    let key = top_key(dialect, request);
    let is_chat = dialect == Dialect::OpenAiChat;
    let content = match dialect {
        Dialect::OpenAiChat => {
            messages.first_mut().filter(|first| is_system(first)).and_then(|first| first.get_mut("content"))
        }
        Dialect::Gemini => request.get_mut(key).and_then(|system| system.get_mut("parts")),
        _ => request.get_mut(key),
    };
    let Some(nothing_is_left) = content.and_then(remove_ours) else { return false };
    match nothing_is_left {
        true if is_chat => drop(messages.remove(0)),
        true => json::unset(request, key),
        false => {}
    }
    true
}

/// If `content` has our text, removes it and says whether that was all of it.
fn remove_ours(content: &mut Value) -> Option<bool> {
    let start = |text: &str| text.rfind(OPEN).filter(|_| text.ends_with(CLOSE));
    match content {
        Value::String(text) => {
            let start = start(text)?;
            text.truncate(start);
            text.truncate(text.strip_suffix(GAP).map_or(start, str::len));
            Some(start == 0)
        }
        Value::Array(parts) => {
            let at = parts.iter().rposition(|part| part.text("text").and_then(start).is_some())?;
            if parts.get_mut(at)?.get_mut("text").and_then(remove_ours)? {
                let is_marked = parts.get(at + 1).is_some_and(|next| next.get("cachePoint").is_some());
                parts.drain(at..=at + usize::from(is_marked));
            }
            Some(parts.is_empty())
        }
        _ => None,
    }
}

/// The object and the key under which the system text's string or parts belong.
fn place<'a>(
    dialect: Dialect,
    request: &'a mut Value,
    messages: &'a mut [Value],
) -> Option<(&'a mut Value, &'static str)> {
    let key = top_key(dialect, request);
    match dialect {
        Dialect::OpenAiChat => Some((messages.first_mut()?, "content")),
        Dialect::Gemini => {
            let hosts = request.get_mut(key).map(Value::take).unwrap_or_default();
            json::set(request, key, if hosts.is_object() { hosts } else { json!({"parts": hosts}) });
            Some((request.get_mut(key)?, "parts"))
        }
        _ => Some((request, key)),
    }
}

/// The spelling that the request uses for its system text, or else the usual one.
fn top_key(dialect: Dialect, request: &Value) -> &'static str {
    let keys = dialect.wire().system_keys();
    keys.iter().find(|key| request.field(key).is_some()).or(keys.first()).unwrap_or(&"")
}

fn is_system(message: &Value) -> bool {
    matches!(message.text("role"), Some("system" | "developer"))
}

#[cfg(test)]
mod tests {
    use super::super::{Body, Traces};
    use super::*;

    fn prepare(dialect: Dialect, request: &Value, addition: Option<&str>) -> Value {
        let (mut body, mut traces) = (Body::new(dialect, request).unwrap(), Traces::default());
        body.strip(&traces, false);
        body.system_addition = addition.map(str::to_owned);
        body.finish([].iter(), &[], addition.is_some(), &mut traces).unwrap()
    }

    #[test]
    fn the_addition_follows_any_form_of_system_text_and_comes_out_again() {
        let (parts, chat) =
            (json!([{"text": "Be brief."}]), |content| json!([{"role": "system", "content": content}]));
        for (dialect, key, systems) in [
            (Dialect::Anthropic, "system", vec![json!("Be brief."), parts.clone()]),
            (Dialect::OpenAiChat, "messages", vec![chat(json!("Be brief.")), chat(parts.clone())]),
            (Dialect::OpenAiResponses, "instructions", vec![json!("Be brief.")]),
            (Dialect::Gemini, "system_instruction", vec![json!("Be brief."), json!({"parts": parts})]),
            (Dialect::Bedrock, "system", vec![parts.clone()]),
        ] {
            for system in systems.into_iter().map(Some).chain([None]) {
                let mut request = json!({dialect.wire().history_key(): []});
                if let Some(system) = &system {
                    request[key] = system.clone();
                }
                let body = prepare(dialect, &request, Some("INDEX"));
                let text = body.to_string();
                assert_eq!(
                    text.find("Be brief.").is_some_and(|at| Some(at) < text.find("INDEX")),
                    system.is_some()
                );
                assert_eq!((text.matches("INDEX").count(), text.contains("\"cache")), (1, key == "system"));
                assert_eq!(prepare(dialect, &body, Some("INDEX")), body);
                let stripped = prepare(dialect, &body, None);
                assert!(
                    !stripped.to_string().contains("tool-catalogue")
                        && (system.is_some() || stripped == request)
                );
            }
        }
    }
}
