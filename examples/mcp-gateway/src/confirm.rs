//! Asking the person, through MCP's elicitation.

use std::collections::VecDeque;
use std::sync::Mutex;

use mcp_servers::printable;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, InputRequest, InputRequiredResult, JsonObject, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use serde_json::{Value, json};
use tool_attention::Call;
use tool_attention::loader::{ConfirmationReason, Remember};

/// Past this many, the oldest question is denied. A client that answers it after all is asked again.
const OPEN_QUESTIONS: usize = 32;
const SHOWN_CHARACTERS: usize = 2_000;
/// The key of the one question in a result.
const QUESTION: &str = "confirmation";
const ONCE: &str = "Only this call";
const SAME_ARGUMENTS: &str = "This tool with these arguments, from now on";
const ANY_ARGUMENTS: &str = "This tool with any arguments, from now on";

pub enum Answer {
    /// With the later calls that it covers too.
    Yes(Option<Remember>),
    /// With what the model is told.
    No(String),
}

pub fn can_ask(context: &RequestContext<RoleServer>) -> bool {
    context
        .client_capabilities()
        .and_then(|client| client.elicitation)
        .is_some_and(|modes| modes.supports_form())
}

/// Since the revision of 2026-07-28 a server sends no requests. It returns its question, and the client calls again.
pub fn asks_by_result(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| !version.has_initialize())
}

pub fn how_to_allow(call: &Call) -> String {
    let remedy = |reason: &ConfirmationReason| match reason.rule() {
        Some(rule) => format!("remove or narrow the rule {rule:?}"),
        None => {
            let rule =
                json!({"name": format!("allow {}", call.tool()), "tools": [call.tool()], "then": "waive"});
            format!("add {}", json!({"call_rules": [rule]}))
        }
    };
    let remedies: Vec<_> = call.reasons().iter().map(remedy).collect();
    format!(
        "It needs a person's confirmation, and this client cannot ask for one, since it lacks MCP elicitation. \
         Do not retry. Tell the user how to allow it: in a policy file, {}. Then restart mcp-gateway with --policy FILE.",
        remedies.join(", and ")
    )
}

/// Asks by a request to the client, and withdraws the question if the client cancels the call.
pub async fn ask(call: &Call, context: &RequestContext<RoleServer>) -> Answer {
    let request = ServerRequest::ElicitRequest(question(call));
    let Ok(mut asked) =
        context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await
    else {
        return read_answer(&Value::Null);
    };
    let response = tokio::select! {
        response = &mut asked.rx => response.ok().and_then(Result::ok),
        () = context.ct.cancelled() => {
            let _ = asked.cancel(None).await;
            None
        }
    };
    read_answer(&json!(response))
}

/// The questions that were returned as results, and that the client has yet to answer.
#[derive(Default)]
pub struct OpenQuestions(Mutex<VecDeque<OpenQuestion>>);

struct OpenQuestion {
    call: Call,
    /// The request's name and arguments, which its repetition must have too.
    request: (String, Option<JsonObject>),
}

impl OpenQuestions {
    /// Returns the result that asks, and any call whose question had to make room.
    pub fn open(&self, request: &CallToolRequestParams, call: Call) -> (InputRequiredResult, Option<Call>) {
        let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(question(&call)))];
        let result = InputRequiredResult::new(Some(questions.into()), Some(call.id().to_owned()));
        let mut open = self.0.lock().expect("nothing panics under this lock");
        open.push_back(OpenQuestion { call, request: (request.name.to_string(), request.arguments.clone()) });
        let dropped = (open.len() > OPEN_QUESTIONS).then(|| open.pop_front()).flatten();
        (result, dropped.map(|question| question.call))
    }

    /// An answer counts once, and only for the very call that it was asked about.
    pub fn take_answered(&self, request: &CallToolRequestParams) -> Option<(Call, Answer)> {
        let state = request.request_state.as_deref()?;
        let answer = read_answer(request.input_responses.as_ref()?.get(QUESTION)?);
        let mut open = self.0.lock().expect("nothing panics under this lock");
        let position = open.iter().position(|OpenQuestion { call, request: (name, arguments) }| {
            call.id() == state && *name == request.name && *arguments == request.arguments
        })?;
        Some((open.remove(position)?.call, answer))
    }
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

fn read_answer(response: &Value) -> Answer {
    match (response["action"].as_str(), response["content"]["allow"].as_str()) {
        (Some("accept"), Some(SAME_ARGUMENTS)) => Answer::Yes(Some(Remember::SameArguments)),
        (Some("accept"), Some(ANY_ARGUMENTS)) => Answer::Yes(Some(Remember::Tool)),
        (Some("accept"), _) => Answer::Yes(None),
        (Some("decline"), _) => Answer::No("The user declined it.".into()),
        _ => Answer::No("The user gave no answer.".into()),
    }
}
