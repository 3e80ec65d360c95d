//! Asking the person to confirm a call, through MCP's elicitation.

use mcp_servers::printable;
use rmcp::model::ElicitRequest;
use serde_json::{Value, json};
use tool_attention::Call;
use tool_attention::loader::{ConfirmationReason, Remember};

use super::exchange::Exchange;
use crate::catalogue::CLIENT_RULE;

const SHOWN_CHARACTERS: usize = 2_000;
const ONCE: &str = "Only this call";
const SAME_ARGUMENTS: &str = "This tool with these arguments, from now on";
const ANY_ARGUMENTS: &str = "This tool with any arguments, from now on";

pub enum Decision {
    /// With the later calls that it covers too.
    Yes(Option<Remember>),
    /// With what the model is told.
    No(String),
}

pub async fn ask(call: &Call, exchange: &Exchange) -> Decision {
    if !exchange.capabilities().elicitation.is_some_and(|modes| modes.supports_form()) {
        return Decision::No(how_to_allow(call));
    }
    read_answer(&exchange.ask(question(call).into()).await.unwrap_or(Value::Null))
}

fn how_to_allow(call: &Call) -> String {
    let remedy = |reason: &ConfirmationReason| match reason.rule() {
        Some(CLIENT_RULE) => "change the client's setting that asks before this tool runs".into(),
        Some(rule) => format!("remove or narrow the policy's rule {rule:?}"),
        None => {
            let rule =
                json!({"name": format!("allow {}", call.tool()), "tools": [call.tool()], "then": "waive"});
            format!("add {} to the policy", json!({"call_rules": [rule]}))
        }
    };
    let remedies: Vec<_> = call.reasons().iter().map(remedy).collect();
    format!(
        "It needs a person's confirmation, and this client cannot ask for one, since it lacks MCP elicitation. \
         Do not retry. Tell the user how to allow it: {}. Then restart the client.",
        remedies.join(", and ")
    )
}

fn question(call: &Call) -> ElicitRequest {
    let mut message = format!("Run {}?", json!(call.tool()));
    call.reasons().iter().for_each(|reason| message += &format!(" {reason}"));
    // Each argument is shortened by itself, so that a long one cannot push another out of sight.
    for (name, value) in call.arguments().as_object().into_iter().flatten() {
        let line = format!("{}: {value}", json!(name));
        message += &format!("\n{line:.SHOWN_CHARACTERS$}");
        if let hidden @ 1.. = line.chars().count().saturating_sub(SHOWN_CHARACTERS) {
            message += &format!("… and {hidden} more characters");
        }
    }
    let allow = json!({"type": "string", "title": "Allow", "enum": [ONCE, SAME_ARGUMENTS, ANY_ARGUMENTS], "default": ONCE});
    let form = json!({"message": printable(message), "requestedSchema": {"type": "object", "properties": {"allow": allow}}});
    ElicitRequest::new(serde_json::from_value(form).expect("the form fits MCP's schema"))
}

fn read_answer(response: &Value) -> Decision {
    match (response["action"].as_str(), response["content"]["allow"].as_str()) {
        (Some("accept"), Some(SAME_ARGUMENTS)) => Decision::Yes(Some(Remember::SameArguments)),
        (Some("accept"), Some(ANY_ARGUMENTS)) => Decision::Yes(Some(Remember::Tool)),
        (Some("accept"), _) => Decision::Yes(None),
        (Some("decline"), _) => Decision::No("The user declined it.".into()),
        _ => Decision::No("The user gave no answer.".into()),
    }
}
