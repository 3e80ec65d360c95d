//! What a chat server has anyway: its message types, its database, its provider and its tools. Here the last two are scripted.

use std::cell::{Cell, RefCell};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tool_attention::{Agent, Batches, Call, Dialect, Gate, LazyLoader};

pub const DIALECT: Dialect = Dialect::OpenAiChat;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    /// The content is a text, or the images of the results before it.
    User {
        content: Value,
    },
    Assistant {
        content: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<FunctionCall>,
    },
    Tool {
        tool_call_id: String,
        content: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "function")]
pub struct FunctionCall {
    id: String,
    function: Function,
}

#[derive(Serialize, Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

/// One row of the server's database. Nothing else survives between two HTTP requests.
#[derive(Serialize, Deserialize)]
pub struct Chat {
    pub messages: Vec<Message>,
    pub loader: LazyLoader,
    pub batches: Batches,
}

/// Stands in for a table with one row, which has the columns `revision` and `chat`.
pub struct Database(RefCell<(u64, String)>);

impl Database {
    pub fn new(chat: &Chat) -> Result<Self> {
        Ok(Self((chat.loader.revision(), serde_json::to_string(chat)?).into()))
    }

    pub fn load(&self) -> Result<Chat> {
        Ok(serde_json::from_str(&self.0.borrow().1)?)
    }

    /// `UPDATE … WHERE revision = expected`. Returns the new revision.
    pub fn swap(&self, expected: u64, chat: &Chat) -> Result<u64> {
        let mut row = self.0.borrow_mut();
        if row.0 != expected {
            return Err("another replica has changed this chat".into());
        }
        *row = (chat.loader.revision(), serde_json::to_string(chat)?);
        Ok(row.0)
    }
}

/// What the browser sends.
pub enum Input {
    Say(String),
    /// The ticket of the call that the user approves.
    Approve(String),
}

pub struct Host {
    pub gate: Gate,
    pub agent: Agent,
    pub database: Database,
    /// The tools that have run, in order.
    pub ran: RefCell<Vec<String>>,
    /// Makes the provider's next stream break off.
    pub loses_connection: Cell<bool>,
}

impl Host {
    pub fn request(&self, messages: &[Message]) -> Value {
        json!({"model": "scripted", "stream": true, "stream_options": {"include_usage": true}, "messages": messages})
    }

    /// Stands in for the provider. Its model deletes a note, lists the notes, and repeats the last result.
    pub fn post(&self, body: &Value) -> impl Iterator<Item = Value> + use<> {
        let last = body["messages"].as_array().and_then(|messages| messages.last()).unwrap_or(&Value::Null);
        let call = |index: usize, name: &str, pieces: [&str; 2]| {
            let start = json!({"index": index, "id": format!("call_{index}"), "function": {"name": name, "arguments": pieces[0]}});
            let rest = json!({"index": index, "function": {"arguments": pieces[1]}});
            [start, rest].map(|piece| json!({"tool_calls": [piece]}))
        };
        let (deltas, reason) = if last["role"] == "tool" {
            (vec![json!({"content": "Your notes: "}), json!({"content": last["content"]})], "stop")
        } else {
            let calls = [
                call(0, "notes__delete", [r#"{"title": "dra"#, r#"ft"}"#]),
                call(1, "notes__list", ["{", "}"]),
            ];
            (calls.concat(), "tool_calls")
        };
        let usage = json!({"prompt_tokens": body.to_string().len() / 4, "completion_tokens": deltas.len()});
        let end = json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage});
        let end = (!self.loses_connection.take()).then_some(end);
        deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain(end)
    }

    /// Stands in for an MCP client, and returns its `CallToolResult`.
    pub fn run(&self, call: &Call) -> Value {
        println!("  runs {} with {}", call.tool(), call.arguments());
        let mut ran = self.ran.borrow_mut();
        ran.push(call.tool().to_string());
        let notes = if ran.iter().any(|tool| tool == "notes/delete") { "plan" } else { "draft, plan" };
        json!({"content": [{"type": "text", "text": notes}]})
    }

    /// A real host sends the text to the browser here.
    pub fn show(text: String) {
        if !text.is_empty() {
            println!("  streams {text:?}");
        }
    }
}
