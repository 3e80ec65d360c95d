//! Filling in the variables of an entry as its client does.

use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Environment, Origin};
use crate::files;

/// How a client writes a reference to a variable.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Syntax {
    /// All of the others, for a file whose client is not known.
    Any,
    /// `${NAME}` and `${NAME:-default}`.
    ClaudeCode,
    /// Also `$NAME`.
    Gemini,
    /// Cursor and VS Code: `${env:NAME}`, `${workspaceFolder}`, `${input:ID}` and more.
    Editor,
    /// `{env:NAME}` and `{file:PATH}`.
    Opencode,
    /// Codex and Claude Desktop fill in nothing.
    Literal,
}

/// What the client must pass to the gateway for one server.
#[derive(Default)]
pub struct Needs {
    pub variables: BTreeSet<String>,
    /// References that only an editor can resolve, such as `input:token`. See [`variable_for`].
    pub editor_values: BTreeSet<String>,
    /// Whether the client may hold OAuth tokens for it, which the gateway cannot take over.
    pub may_sign_in: bool,
}

/// The variable in which an editor passes its value for `${reference}` to the gateway.
pub fn variable_for(reference: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02X}"),
    };
    format!("MCP_GATEWAY_{}", reference.bytes().map(spell).collect::<String>())
}

pub(super) struct Variables<'a> {
    pub origin: Origin<'a>,
    /// `None` when only the needs are wanted. Every reference then stays as it is written.
    pub environment: Option<&'a Environment>,
    /// The entry's own `env`. A shell, or a server such as mcp-remote, fills in references to these by itself.
    pub own: &'a Value,
    pub needs: Needs,
}

impl Variables<'_> {
    pub fn expand(&mut self, whole: &str) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), whole);
        while let Some(start) = rest.find(['$', '{']) {
            expanded += &rest[..start];
            rest = &rest[start..];
            let (length, value) = self.reference_at(rest, whole)?;
            expanded += value.as_deref().unwrap_or(&rest[..length]);
            rest = &rest[length..];
        }
        Ok(expanded + rest)
    }

    /// The length of what starts `text`, and its value unless it stays as it is written.
    fn reference_at(&mut self, text: &str, whole: &str) -> Result<(usize, Option<String>)> {
        use Syntax::{Any, ClaudeCode, Editor, Gemini, Opencode};
        let syntax = self.origin.syntax;
        let braced =
            |opening| text.strip_prefix(opening).and_then(|rest: &str| Some(rest.split_once('}')?.0));
        if let (Some(inner), Any | ClaudeCode | Editor | Gemini) = (braced("${"), syntax) {
            return Ok((inner.len() + "${}".len(), self.braced(inner)?));
        }
        if let (Some(name), Any | Opencode) = (braced("{env:"), syntax) {
            return Ok((name.len() + "{env:}".len(), self.required(name)?));
        }
        if let (Some(path), Opencode) = (braced("{file:"), syntax) {
            return Ok((path.len() + "{file:}".len(), self.file(path)?));
        }
        let name = text[1..].split(|c| !is_name_character(c)).next().filter(|name| is_name(name));
        let Some(name) = name.filter(|_| text.starts_with('$')) else { return Ok((1, None)) };
        // In a file of unknown origin, `$` may also belong to a password or to a script.
        let is_last_word = whole.rsplit(' ').next().is_some_and(|word| word.strip_prefix('$') == Some(name));
        let is_surely_variable = is_last_word && !name.contains(char::is_lowercase);
        let value = match syntax {
            Gemini => self.required(name)?,
            Any if self.is_own(name) => None,
            Any if is_surely_variable => self.required(name)?,
            Any => self.optional(name),
            _ => None,
        };
        Ok((1 + name.len(), value))
    }

    fn braced(&mut self, reference: &str) -> Result<Option<String>> {
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        if matches!(self.origin.syntax, Syntax::Any | Syntax::Editor) && is_editors(name) {
            return self.editor_value(reference);
        }
        match (name.strip_prefix("env:").unwrap_or(name), default) {
            (name, _) if !is_name(name) => Ok(None),
            (name, None) => self.required(name),
            (name, Some(default)) => {
                Ok(self.optional(name).filter(|value| !value.is_empty()).or(Some(default.to_owned())))
            }
        }
    }

    pub fn optional(&mut self, name: &str) -> Option<String> {
        self.needs.variables.insert(name.to_owned());
        let value = self.environment?.get(name)?;
        // For a variable that they lack, clients pass on the reference itself, or else an empty text.
        let is_reference =
            [format!("${name}"), format!("${{{name}}}"), format!("${{env:{name}}}")].contains(value);
        let is_blank = value.is_empty() && matches!(self.origin.syntax, Syntax::Gemini | Syntax::Editor);
        (!is_reference && !is_blank).then(|| value.clone())
    }

    pub fn required(&mut self, name: &str) -> Result<Option<String>> {
        match self.optional(name) {
            None if self.environment.is_some() && !self.is_own(name) => {
                bail!("the variable {name} is not set, or the client does not pass it to the gateway")
            }
            value => Ok(value),
        }
    }

    fn is_own(&self, name: &str) -> bool {
        self.own[name].as_str().is_some_and(|value| !value.contains(name)) || self.own[name].is_number()
    }

    fn editor_value(&mut self, reference: &str) -> Result<Option<String>> {
        self.needs.editor_values.insert(reference.to_owned());
        let Some(environment) = self.environment else { return Ok(None) };
        if let Some(value) =
            environment.get(&variable_for(reference)).filter(|value| !value.starts_with("${"))
        {
            return Ok(Some(value.clone()));
        }
        let path = match reference {
            "userHome" => files::home()?,
            "workspaceFolder" | "workspaceRoot" | "cwd" => self.workspace()?,
            "workspaceFolderBasename" => {
                self.workspace()?.file_name().context("the workspace has no name")?.into()
            }
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ => {
                bail!("only the editor knows ${{{reference}}}; `mcp-gateway setup` has the editor pass it on")
            }
        };
        Ok(Some(path.display().to_string()))
    }

    /// The project whose `.vscode` or `.cursor` holds the file, or else the folder in which the client started the gateway.
    fn workspace(&self) -> Result<PathBuf> {
        let file = std::path::absolute(self.origin.file)?;
        let settings =
            file.parent().filter(|folder| folder.ends_with(".vscode") || folder.ends_with(".cursor"));
        match settings.and_then(Path::parent) {
            Some(project) if files::home().ok().as_deref() != Some(project) => Ok(project.to_owned()),
            _ => Ok(env::current_dir()?),
        }
    }

    fn file(&self, path: &str) -> Result<Option<String>> {
        let path = match path.strip_prefix("~/") {
            Some(path) => files::home()?.join(path),
            None => self.origin.file.with_file_name("").join(path),
        };
        let read = |_| fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()));
        Ok(self.environment.map(read).transpose()?.map(|text| text.trim().to_owned()))
    }
}

fn is_editors(reference: &str) -> bool {
    let kind = reference.split(':').next();
    matches!(kind, Some("userHome" | "pathSeparator" | "/" | "cwd" | "input" | "config" | "command"))
        || reference.starts_with("workspaceFolder")
        || reference == "workspaceRoot"
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

/// The lines `NAME=value` of an `envFile`. Editors fill in no variables there, as the dotenv crates would.
pub(super) fn parse_env_file(text: &str) -> Result<Environment> {
    let (mut variables, mut rest) = (Environment::new(), text);
    while !rest.is_empty() {
        let (line, following) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) else {
            rest = following;
            continue;
        };
        let name = name.trim().trim_start_matches("export ").trim();
        let value = match value.trim_start().chars().next() {
            // A quoted value may span lines.
            Some(quote @ ('"' | '\'' | '`')) => {
                let quoted = &rest[line.len() - value.trim_start().len() + 1..];
                let end =
                    quoted.match_indices(quote).map(|(at, _)| at).find(|at| !quoted[..*at].ends_with('\\'));
                let (value, after) =
                    quoted.split_at(end.with_context(|| format!("{name} lacks its closing quote"))?);
                rest = after.split_once('\n').map_or("", |(_, following)| following);
                if quote == '"' { value.replace("\\n", "\n").replace("\\\"", "\"") } else { value.to_owned() }
            }
            _ => {
                rest = following;
                value.split_once(" #").map_or(value, |(value, _)| value).trim().to_owned()
            }
        };
        variables.insert(name.to_owned(), value);
    }
    Ok(variables)
}
