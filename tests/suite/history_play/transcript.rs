//! A history as the host knows it, and as each dialect spells it.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use tool_attention::wire::Message;
use tool_attention::{Dialect, ToolCall};

use super::policy::{HOST_TOOL, Use};

/// A call as the model wrote it. Two calls can be equal in all of this.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Written {
    /// Empty where the server gives none.
    pub id: String,
    pub what: Use,
    pub is_proxied: bool,
    pub is_redacted: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Answer {
    pub call: Written,
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Debug, Hash)]
pub enum Content {
    User(String),
    Assistant(String),
    /// The provider's own block of compaction.
    Block(String),
    Calls(Vec<Written>),
    Results(Vec<Answer>),
}

/// The calls that led up to a turn, by the judge's numbers. The loader never sees this.
#[derive(Clone, Default)]
pub struct Lineage {
    pub calls: BTreeSet<usize>,
    /// The calls of other branches that sent the very same bytes as this one.
    pub of_identical_branches: BTreeSet<usize>,
}

/// One contribution to a history. Some dialects spell it as several messages.
#[derive(Clone)]
pub struct Turn {
    /// Tells this turn from all others, also from equal ones.
    pub number: usize,
    pub content: Content,
    /// The judge's numbers for the calls that this turn makes or answers.
    pub calls: Vec<usize>,
    pub lineage: Lineage,
    /// The messages that the loader gave the host to store, until the host changes them.
    pub given: Option<Vec<Value>>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Written {
    pub fn new(id: String, what: Use) -> Self {
        Self { id, what, is_proxied: false, is_redacted: false }
    }

    fn name_and_arguments(&self) -> (String, Value) {
        let (tool, n) = self.what;
        let arguments = if self.is_redacted { json!({"n": "[redacted]"}) } else { json!({"n": n}) };
        match format!("s__{tool}") {
            _ if tool == HOST_TOOL => (HOST_TOOL.into(), arguments),
            name if self.is_proxied => ("call_tool".into(), json!({"name": name, "arguments": arguments})),
            name => (name, arguments),
        }
    }

    /// A call that stands in no response.
    pub fn alone(&self) -> ToolCall {
        let (name, arguments) = self.name_and_arguments();
        ToolCall::new(self.id.clone(), name, arguments)
    }

    fn spell(&self, dialect: Dialect) -> Value {
        let (id, (name, arguments)) = (&self.id, self.name_and_arguments());
        match dialect {
            Dialect::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": arguments}),
            Dialect::OpenAiChat => {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
            }
            Dialect::OpenAiResponses => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
            }
            Dialect::Gemini if id.is_empty() => json!({"functionCall": {"name": name, "args": arguments}}),
            Dialect::Gemini => json!({"functionCall": {"id": id, "name": name, "args": arguments}}),
            _ => json!({"toolUse": {"toolUseId": id, "name": name, "input": arguments}}),
        }
    }
}

fn text_message(dialect: Dialect, role: &str, text: &str) -> Value {
    match dialect {
        Dialect::Gemini => json!({"role": role.replace("assistant", "model"), "parts": [{"text": text}]}),
        Dialect::Bedrock => json!({"role": role, "content": [{"text": text}]}),
        Dialect::Anthropic if role == "assistant" => {
            json!({"role": role, "content": [{"type": "text", "text": text}]})
        }
        Dialect::OpenAiResponses if role == "assistant" => {
            json!({"type": "message", "role": role, "content": [{"type": "output_text", "text": text}]})
        }
        _ => json!({"role": role, "content": text}),
    }
}

impl Content {
    pub fn is_models(&self) -> bool {
        !matches!(self, Self::User(_) | Self::Results(_))
    }

    pub fn is_users(&self) -> bool {
        matches!(self, Self::User(_))
    }

    pub fn is_results(&self) -> bool {
        matches!(self, Self::Results(_))
    }

    pub fn spell(&self, dialect: Dialect) -> Vec<Value> {
        match self {
            Self::User(text) => vec![text_message(dialect, "user", text)],
            Self::Assistant(text) => vec![text_message(dialect, "assistant", text)],
            Self::Block(summary) if dialect == Dialect::Anthropic => {
                vec![json!({"role": "assistant", "content": [
                    {"type": "compaction", "content": summary}, {"type": "text", "text": "Done."},
                ]})]
            }
            Self::Block(summary) => vec![
                json!({"type": "compaction", "encrypted_content": summary}),
                text_message(dialect, "assistant", "Done."),
            ],
            Self::Calls(calls) => {
                let calls: Vec<_> = calls.iter().map(|call| call.spell(dialect)).collect();
                match dialect {
                    Dialect::OpenAiResponses => calls,
                    Dialect::OpenAiChat => vec![json!({"role": "assistant", "tool_calls": calls})],
                    Dialect::Gemini => vec![json!({"role": "model", "parts": calls})],
                    _ => vec![json!({"role": "assistant", "content": calls})],
                }
            }
            Self::Results(answers) => {
                let reply = |(call, answer): (&ToolCall, &Answer)| match answer.is_error {
                    true => call.fail(&answer.text),
                    false => call.reply(&answer.text),
                };
                dialect.replies(&self.tool_calls(dialect).iter().zip(answers).map(reply).collect::<Vec<_>>())
            }
        }
    }

    /// The provider's whole response with this turn of the model's. Bedrock's has no id.
    pub fn response(&self, dialect: Dialect, id: &str, is_cut_off: bool) -> Value {
        let messages = self.spell(dialect);
        let (message, has_calls) = (&messages[0], matches!(self, Self::Calls(_)));
        let stop = |cut_off, calls, text| match (is_cut_off, has_calls) {
            (true, _) => cut_off,
            (false, true) => calls,
            (false, false) => text,
        };
        match dialect {
            Dialect::Anthropic => json!({
                "id": id, "type": "message", "role": "assistant", "content": message["content"],
                "stop_reason": stop("max_tokens", "tool_use", "end_turn"),
            }),
            Dialect::OpenAiChat => {
                json!({"id": id, "choices": [{"message": message, "finish_reason": stop("length", "tool_calls", "stop")}]})
            }
            Dialect::OpenAiResponses => json!({
                "id": id, "object": "response", "output": messages, "status": stop("incomplete", "completed", "completed"),
                "incomplete_details": is_cut_off.then(|| json!({"reason": "max_output_tokens"})),
            }),
            Dialect::Gemini => json!({
                "responseId": id, "candidates": [{"content": message, "finishReason": stop("MAX_TOKENS", "STOP", "STOP")}],
            }),
            _ => {
                json!({"output": {"message": message}, "stopReason": stop("max_tokens", "tool_use", "end_turn")})
            }
        }
    }

    /// The calls that this turn makes or answers, as a host reads them from a response.
    fn tool_calls(&self, dialect: Dialect) -> Vec<ToolCall> {
        match self {
            Self::Results(answers) => {
                Self::Calls(answers.iter().map(|answer| answer.call.clone()).collect()).tool_calls(dialect)
            }
            _ => dialect.tool_calls(&self.response(dialect, "", false)).unwrap(),
        }
    }

    /// The turn for a host that has message types of its own.
    pub fn neutral(&self) -> Message<'static> {
        let calls = || self.tool_calls(Dialect::Anthropic);
        match self {
            Self::User(text) => Message::user(text.clone()),
            Self::Assistant(text) | Self::Block(text) => Message::assistant(text.clone()),
            Self::Calls(_) => calls().iter().fold(Message::assistant(""), Message::call),
            Self::Results(answers) => {
                calls().iter().zip(answers).fold(Message::user(""), |message, (call, answer)| {
                    message.result(call.id().to_owned(), answer.text.clone())
                })
            }
        }
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, arguments) = self.name_and_arguments();
        write!(f, "{name}{arguments} id={}", self.id)
    }
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut numbers = self.calls.iter();
        let mut item = |text: String| write!(f, "[#{} {text}]", numbers.next().unwrap());
        match &self.content {
            Content::Calls(calls) => calls.iter().try_for_each(|call| item(call.to_string())),
            Content::Results(answers) => {
                answers.iter().try_for_each(|answer| item(format!("-> {:.12}", answer.text)))
            }
            text => write!(f, "{:.40}", format!("{text:?}")),
        }
    }
}
