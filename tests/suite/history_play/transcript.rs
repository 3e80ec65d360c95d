//! A history as the host knows it, and as each dialect spells it.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use tool_attention::wire::Message;
use tool_attention::{Dialect, ToolCall};

use super::policy::HOST_TOOL;

/// A call as the model wrote it. Two calls can be equal in all of this.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Written {
    /// Empty where the server gives none.
    pub id: String,
    pub tool: &'static str,
    pub argument: u8,
    pub proxied: bool,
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
    /// The provider's own compaction block.
    Block(String),
    Calls(Vec<Written>),
    Results(Vec<Answer>),
}

/// One contribution to a history. Some dialects spell it as several messages.
#[derive(Clone, Debug)]
pub struct Turn {
    /// Tells this turn from all others, also from equal ones. The loader never sees it.
    pub number: usize,
    pub content: Content,
    /// The judge's numbers for the calls that this turn makes or answers.
    pub calls: Vec<usize>,
}

/// What the judge needs to know of one message of a request.
#[derive(Clone)]
pub struct Line {
    /// The index of its turn in the history.
    pub turn: usize,
    pub bytes: u64,
    /// As `bytes`, without the editor's context.
    pub bare_bytes: u64,
    /// The length of its text and its results.
    pub text_bytes: usize,
    pub is_assistants: bool,
    pub makes: Vec<usize>,
    pub answers: Vec<usize>,
}

/// Enough text that its return is no coincidence.
pub fn long_text() -> String {
    "it is late. ".repeat(20)
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// For each length from 0, a hash of what the history says up to there.
pub fn prefixes(history: &[Turn]) -> Vec<u64> {
    let mut prefixes = vec![0];
    for turn in history {
        prefixes.push(hash((prefixes.last(), &turn.content)));
    }
    prefixes
}

impl Written {
    fn name_and_arguments(&self) -> (String, Value) {
        let (name, arguments) = (format!("s__{}", self.tool), json!({"n": self.argument}));
        match self.tool {
            HOST_TOOL => (HOST_TOOL.into(), arguments),
            _ if self.proxied => ("call_tool".into(), json!({"name": name, "arguments": arguments})),
            _ => (name, arguments),
        }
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

fn response<'a>(dialect: Dialect, calls: impl IntoIterator<Item = &'a Written>) -> Value {
    let calls: Vec<_> = calls.into_iter().map(|call| call.spell(dialect)).collect();
    match dialect {
        Dialect::OpenAiChat => json!({"role": "assistant", "tool_calls": calls}),
        Dialect::OpenAiResponses => calls.into(),
        Dialect::Gemini => json!({"role": "model", "parts": calls}),
        _ => json!({"role": "assistant", "content": calls}),
    }
}

/// The calls as the host reads them from a response.
pub fn tool_calls<'a>(dialect: Dialect, calls: impl IntoIterator<Item = &'a Written>) -> Vec<ToolCall> {
    crate::host::calls_in(dialect, &response(dialect, calls))
}

fn text_message(dialect: Dialect, role: &str, text: &str) -> Value {
    match dialect {
        Dialect::Gemini => json!({"role": role.replace("assistant", "model"), "parts": [{"text": text}]}),
        Dialect::Bedrock => json!({"role": role, "content": [{"text": text}]}),
        _ => json!({"role": role, "content": text}),
    }
}

impl Content {
    pub fn is_assistants(&self) -> bool {
        !matches!(self, Self::User(_) | Self::Results(_))
    }

    /// Whether a loader could take one turn for the other. A result does not show its call.
    pub fn reads_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Results(own), Self::Results(other)) => {
                own.iter().any(|own| other.iter().any(|other| own.call.id == other.call.id))
            }
            _ => hash(self) == hash(other),
        }
    }

    pub fn spell(&self, dialect: Dialect) -> Vec<Value> {
        match self {
            Self::User(text) => vec![text_message(dialect, "user", text)],
            Self::Assistant(text) => vec![text_message(dialect, "assistant", text)],
            Self::Block(summary) if dialect == Dialect::Anthropic => {
                vec![json!({"role": "assistant", "content": [{"type": "compaction", "content": summary}]})]
            }
            Self::Block(summary) => vec![json!({"type": "compaction", "encrypted_content": summary})],
            Self::Calls(calls) => match response(dialect, calls) {
                Value::Array(items) => items,
                message => vec![message],
            },
            Self::Results(answers) => {
                let calls = tool_calls(dialect, answers.iter().map(|answer| &answer.call));
                let reply = |(call, answer): (&ToolCall, &Answer)| match answer.is_error {
                    true => call.fail(&answer.text),
                    false => call.reply(&answer.text),
                };
                dialect.replies(&calls.iter().zip(answers).map(reply).collect::<Vec<_>>())
            }
        }
    }

    /// The turn for a host that has message types of its own.
    pub fn neutral(&self) -> Message<'static> {
        match self {
            Self::User(text) => Message::user(text.clone()),
            Self::Assistant(text) | Self::Block(text) => Message::assistant(text.clone()),
            Self::Calls(calls) => {
                tool_calls(Dialect::Anthropic, calls).iter().fold(Message::assistant(""), Message::call)
            }
            Self::Results(answers) => {
                let calls = tool_calls(Dialect::Anthropic, answers.iter().map(|answer| &answer.call));
                calls.iter().zip(answers).fold(Message::user(""), |message, (call, answer)| {
                    message.result(call.id().to_owned(), answer.text.clone())
                })
            }
        }
    }
}

impl Turn {
    /// Describes `messages`, which spell this turn, perhaps with the editor's context. It stands at `index`.
    pub fn lines(&self, index: usize, messages: &[Value], dialect: Dialect) -> Vec<Line> {
        let line = |(at, message): (usize, &Value)| {
            let calls = if messages.len() == 1 { self.calls.clone() } else { vec![self.calls[at]] };
            let is_assistants = self.content.is_assistants();
            let (makes, answers) = if is_assistants { (calls, Vec::new()) } else { (Vec::new(), calls) };
            let bytes = hash(message);
            let bare_bytes = match &self.content {
                Content::User(text) => hash(text_message(dialect, "user", text)),
                _ => bytes,
            };
            let text_bytes = match &self.content {
                Content::User(text) | Content::Assistant(text) => text.len(),
                Content::Results(all) if messages.len() == 1 => all.iter().map(|one| one.text.len()).sum(),
                Content::Results(all) => all[at].text.len(),
                Content::Block(_) | Content::Calls(_) => 0,
            };
            Line { turn: index, bytes, bare_bytes, text_bytes, is_assistants, makes, answers }
        };
        messages.iter().enumerate().map(line).collect()
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let via = if self.proxied { "call_tool:" } else { "" };
        write!(f, "{via}{}({}) id={}", self.tool, self.argument, self.id)
    }
}

impl fmt::Display for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut numbers = self.calls.iter();
        let mut item = |text: String| write!(f, "[#{} {text}] ", numbers.next().unwrap());
        match &self.content {
            Content::Calls(calls) => calls.iter().try_for_each(|call| item(call.to_string())),
            Content::Results(answers) => {
                answers.iter().try_for_each(|answer| item(format!("-> {:.20}", answer.text)))
            }
            text => write!(f, "{}", format!("{text:?}").replace(&long_text(), "(long)")),
        }
    }
}
