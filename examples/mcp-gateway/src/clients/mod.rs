//! The clients that the gateway knows: how each names itself, and where it keeps its servers and its rules.

mod apps;
mod claude_code;
mod codex;
mod gemini;
mod opencode;
mod rules;
pub mod stored;

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use mcp_servers::config::Syntax;
use mcp_servers::files;
use serde_json::{Map, Value};

pub use self::claude_code::carried_allowance;
pub use self::rules::{Effect, Rules};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    #[value(alias = "gemini-cli")]
    Gemini,
    Opencode,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no client is skipped").get_name())
    }
}

impl Client {
    /// The client that gives this name in its handshake.
    pub fn named(name: &str) -> Option<Self> {
        let beginnings = [
            ("claude-code", Self::ClaudeCode),
            ("claude-ai", Self::ClaudeDesktop),
            ("codex", Self::Codex),
            ("cursor", Self::Cursor),
            ("gemini-cli", Self::Gemini),
            ("opencode", Self::Opencode),
            ("visual studio code", Self::VsCode),
        ];
        let name = name.to_lowercase();
        beginnings.into_iter().find(|(beginning, _)| name.starts_with(beginning)).map(|(_, client)| client)
    }

    /// Whether it keeps definitions out of the prompt by itself, until the model searches for them.
    pub fn has_search(self) -> bool {
        self == Self::Codex || (self == Self::ClaudeCode && claude_code::has_search())
    }

    pub fn has_elicitation(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Gemini | Self::Opencode)
    }

    pub fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeCode => Syntax::ClaudeCode,
            Self::ClaudeDesktop | Self::Codex => Syntax::Literal,
            Self::Cursor | Self::VsCode => Syntax::Editor,
            Self::Gemini => Syntax::Gemini,
            Self::Opencode => Syntax::Opencode,
        }
    }

    /// What the client's files say in the current folder.
    pub fn settings(self) -> Result<Settings> {
        let folders = Folders { home: files::home()?, current: env::current_dir()? };
        let mut settings = Settings { places: Vec::new(), lists: Vec::new(), rules: Rules::of(self) };
        let read = match self {
            Self::ClaudeCode => claude_code::read,
            Self::ClaudeDesktop => apps::read_claude_desktop,
            Self::Codex => codex::read,
            Self::Cursor => apps::read_cursor,
            Self::Gemini => gemini::read,
            Self::Opencode => opencode::read,
            Self::VsCode => apps::read_vscode,
        };
        read(&folders, &mut settings)?;
        for Place { file, entries, .. } in &settings.places {
            let gateways = entries.iter().filter(|(_, entry)| stored::is_gateway(entry));
            gateways.for_each(|(name, entry)| settings.rules.add_gateway(name, entry, file));
        }
        Ok(settings)
    }
}

pub struct Settings {
    /// Of two entries with one name, the client takes the later.
    pub places: Vec<Place>,
    pub lists: Vec<List>,
    pub rules: Rules,
}

/// An object of servers' entries in one of the client's files.
pub struct Place {
    pub file: PathBuf,
    /// The keys that lead to the object.
    pub keys: Vec<String>,
    pub scope: Scope,
    pub entries: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    User,
    /// A file in the project, which others may share.
    Project,
    /// The user's own settings for one project.
    Local,
}

/// A list in the client's files that allows servers or tools by name, and so must come to name the gateway.
pub struct List {
    pub file: PathBuf,
    pub keys: Vec<String>,
    pub holds: Holds,
    pub items: Vec<String>,
}

pub enum Holds {
    Servers,
    ClaudeCodeRules,
}

impl Settings {
    fn add_place(&mut self, file: &Path, root: &Value, keys: &[&str], scope: Scope) -> Result<()> {
        let entries = match at(root, keys) {
            Value::Null => return Ok(()),
            Value::Object(entries) => entries.clone(),
            _ => bail!(
                "`{}` in {} must be an object, with a key for each server",
                keys.join("."),
                file.display()
            ),
        };
        let keys = owned(keys);
        // In the home folder, a project's file may be the user's.
        if !self.places.iter().any(|place| place.file == file && place.keys == keys) {
            self.places.push(Place { file: file.to_owned(), keys, scope, entries });
        }
        Ok(())
    }

    fn add_list(&mut self, file: &Path, root: &Value, keys: &[&str], holds: Holds) -> Result<Vec<String>> {
        let items = strings(file, root, keys)?;
        self.lists.push(List { file: file.to_owned(), keys: owned(keys), holds, items: items.clone() });
        Ok(items)
    }
}

struct Folders {
    home: PathBuf,
    current: PathBuf,
}

impl Folders {
    /// The current folder and all above it, the outermost first.
    fn enclosing(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.current.ancestors().collect();
        folders.reverse();
        folders
    }

    /// The same, from the root of the repository if there is one.
    fn in_repository(&self) -> Vec<&Path> {
        let mut folders = self.enclosing();
        let root = folders.iter().rposition(|folder| folder.join(".git").exists());
        folders.split_off(root.unwrap_or(0))
    }
}

fn at<'a>(root: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().fold(root, |value, key| &value[key])
}

fn owned(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

/// A list of names, or one name. Anything else is an error, since it may have been meant to forbid something.
fn strings(file: &Path, root: &Value, keys: &[&str]) -> Result<Vec<String>> {
    let items = match at(root, keys) {
        Value::Null => &[][..],
        Value::Array(items) => items,
        item => std::slice::from_ref(item),
    };
    let names: Option<_> = items.iter().map(|item| item.as_str().map(str::to_owned)).collect();
    names.with_context(|| format!("`{}` in {} must be a list of names", keys.join("."), file.display()))
}

/// A folder's files of one kind, in order. A folder that does not exist has none.
fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    Ok(paths)
}

/// The lines between the `---` that open an agent's Markdown file.
fn front_matter(file: &Path) -> Result<Vec<String>> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.trim_start_matches(files::BYTE_ORDER_MARK).trim_start().lines();
    let has_any = lines.next().is_some_and(|line| line.trim() == "---");
    Ok(lines.take_while(|line| has_any && line.trim() != "---").map(str::to_owned).collect())
}
