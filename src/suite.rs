use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::registry::{ToolId, ToolRegistry};
use crate::{json, limits, text};

const TOOLS_FILE: &str = "tools.json";
const TASKS_FILE: &str = "tasks.jsonl";

/// A catalogue, and conversations labelled with the tools that each turn needs.
///
/// ```
/// # #[cfg(not(feature = "eval"))]
/// # use tool_attention::audit::Suite;
/// # #[cfg(feature = "eval")]
/// use tool_attention::eval::Suite;
///
/// let tools = r#"{"servers": [{"name": "weather", "tools": [{"name": "forecast"}]}]}"#;
/// let tasks = r#"{"id": "rain", "turns": [{"user": "Will it rain?", "tools": ["weather/forecast"]}]}"#;
/// let suite = Suite::from_json(tools, tasks)?;
///
/// let turn = &suite.tasks()[0].turns[0];
/// assert_eq!(turn.steps[0].tool, "weather/forecast");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Suite {
    registry: ToolRegistry,
    tasks: Vec<Task>,
}

/// One conversation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Task {
    /// The task's id, or its line number if it has none.
    pub id: String,
    /// The turns, in order.
    pub turns: Vec<Turn>,
}

/// A user's message, the calls that answer it, and the reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Turn {
    /// What the user said.
    pub user: String,
    /// The tools that the turn needs, each once. Empty if it needs none.
    pub tools: Vec<ToolId>,
    /// The calls, in order. Where the file gives none, each of `tools` is called once.
    pub steps: Vec<ExpectedCall>,
    /// The assistant's final reply, if the file gives it.
    pub assistant: Option<String>,
}

/// One call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExpectedCall {
    /// The tool that is called.
    pub tool: ToolId,
    /// The arguments, if the file gives them.
    pub arguments: Option<Value>,
    /// The result, if the file gives it. A result that is not a string reads as its JSON.
    pub result: Option<String>,
}

/// A line of the file, before its labels are checked and what it leaves out is filled in.
#[derive(Deserialize)]
#[serde(expecting = "an object with `id` and `turns`")]
struct WrittenTask {
    id: Option<Value>,
    turns: Vec<WrittenTurn>,
}

#[derive(Deserialize)]
#[serde(expecting = "a turn: an object with `user` and `tools`")]
struct WrittenTurn {
    user: String,
    // Required, though it may be null: a misspelt key would silently unlabel the turn.
    #[serde(deserialize_with = "Option::deserialize")]
    tools: Option<Vec<String>>,
    steps: Option<Vec<WrittenStep>>,
    assistant: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `tool`")]
struct WrittenStep {
    tool: String,
    arguments: Option<Value>,
    result: Option<Value>,
}

impl Suite {
    /// Reads the texts of a `tools.json` and a `tasks.jsonl`.
    ///
    /// # Errors
    /// If either is malformed, or a label names no tool. The message gives the file and the line.
    pub fn from_json(tools_json: &str, tasks_jsonl: &str) -> Result<Self> {
        Self::parse(Path::new(""), tools_json, tasks_jsonl)
    }

    /// Reads `tools.json` and `tasks.jsonl` in the folder `dir`.
    ///
    /// # Errors
    /// As for [`from_json`](Self::from_json), and if a file cannot be read.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        let dir = dir.as_ref();
        Self::parse(dir, &read(&dir.join(TOOLS_FILE))?, &read(&dir.join(TASKS_FILE))?)
    }

    /// Reads only the `tools.json` in the folder `dir`.
    ///
    /// # Errors
    /// If it is malformed or cannot be read.
    pub fn open_registry(dir: impl AsRef<Path>) -> Result<ToolRegistry> {
        parse_registry(dir.as_ref(), &read(&dir.as_ref().join(TOOLS_FILE))?)
    }

    /// The catalogue.
    pub fn registry(&self) -> &ToolRegistry {
        &self.registry
    }

    /// The conversations, in the file's order.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn parse(dir: &Path, tools_json: &str, tasks_jsonl: &str) -> Result<Self> {
        let registry = parse_registry(dir, tools_json)?;
        let path = dir.join(TASKS_FILE);
        limits::ensure(&path.display().to_string(), tasks_jsonl.len(), limits::CATALOGUE_BYTES, "bytes")?;
        let mut tasks = Vec::new();
        for (number, line) in (1..).zip(tasks_jsonl.lines()) {
            if !line.trim_start_matches('\u{feff}').trim().is_empty() {
                tasks.push(Task::parse(&registry, line, number).map_err(|cause| {
                    Error::new(ErrorKind::Format, format!("{}, line {number}: {cause}", path.display()))
                })?);
            }
        }
        Ok(Self { registry, tasks })
    }
}

impl Task {
    fn parse(registry: &ToolRegistry, line: &str, number: usize) -> Result<Self, String> {
        let WrittenTask { id, turns } = json::parse(line).map_err(|cause| {
            // serde_json counts lines within what it was given, which is one line of the file.
            cause.to_string().replace(" at line 1 column ", " at column ")
        })?;
        let turns = (1..).zip(turns).map(|(position, turn)| {
            Turn::resolve(registry, turn).map_err(|cause| format!("turn {position}: {cause}"))
        });
        Ok(Self {
            id: id.map_or_else(|| number.to_string(), into_text),
            turns: turns.collect::<Result<_, _>>()?,
        })
    }
}

impl Turn {
    fn resolve(registry: &ToolRegistry, written: WrittenTurn) -> Result<Self, String> {
        let mut seen = BTreeSet::new();
        let labels = written.tools.iter().flatten().filter(|label| seen.insert(*label));
        let tools: Vec<_> = labels.map(|label| resolve(registry, label)).collect::<Result<_, _>>()?;
        let step = |written: WrittenStep| {
            let tool = resolve(registry, &written.tool)?;
            Ok(ExpectedCall { tool, arguments: written.arguments, result: written.result.map(into_text) })
        };
        let bare_call = |tool: &ToolId| ExpectedCall { tool: tool.clone(), arguments: None, result: None };
        let steps = match written.steps {
            Some(steps) => steps.into_iter().map(step).collect::<Result<_, String>>()?,
            None => tools.iter().map(bare_call).collect(),
        };
        Ok(Self { user: written.user, tools, steps, assistant: written.assistant })
    }
}

fn into_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => json::canonical(&other),
    }
}

fn resolve(registry: &ToolRegistry, label: &str) -> Result<ToolId, String> {
    registry.get(label).map(|tool| tool.id().clone()).ok_or_else(|| {
        match registry.diagnostics().iter().find(|diagnostic| diagnostic.subject() == label) {
            Some(diagnostic) => format!("the label {diagnostic}"),
            None => format!(
                "the label `{}` names no tool in {TOOLS_FILE}; labels are `server/tool`",
                text::excerpt(label, 100).escape_debug()
            ),
        }
    })
}

fn parse_registry(dir: &Path, tools_json: &str) -> Result<ToolRegistry> {
    let registry = ToolRegistry::builder().catalogue_json(tools_json).and_then(|builder| builder.build());
    registry.map_err(|error| file_error(error.kind(), &dir.join(TOOLS_FILE), error))
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    let (size, file) = read.map_err(|cause| file_error(ErrorKind::NotFound, path, cause))?;
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    limits::ensure(&path.display().to_string(), size, limits::CATALOGUE_BYTES, "bytes")?;
    // A pipe or a device reports no size.
    let mut bounded = file.take(limits::CATALOGUE_BYTES as u64 + 1);
    bounded.read_to_end(&mut bytes).map_err(|cause| file_error(ErrorKind::Format, path, cause))?;
    String::from_utf8(bytes).map_err(|cause| {
        let valid = cause.as_bytes().iter().take(cause.utf8_error().valid_up_to());
        let line = valid.filter(|&&byte| byte == b'\n').count() + 1;
        file_error(ErrorKind::Format, path, format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

fn file_error(kind: ErrorKind, path: &Path, cause: impl Display) -> Error {
    Error::new(kind, format!("{}: {cause}", path.display()))
}
