//! Reads an `mcpServers` config, and connects to its servers over stdio or Streamable HTTP.

mod call;
mod config;
mod connection;
mod mend;
mod process;
mod secrets;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub use call::{CallError, CallUpdate, RunningCall};
pub use config::{Config, Server};
pub use connection::{Connection, install_tls};

/// Takes one line for the log, from which secrets have been removed.
pub type Log = fn(String);

/// Parses a text file. An error names the file.
pub fn read_file<T, E: Into<anyhow::Error>>(path: &Path, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    let text = fs::read_to_string(path).map_err(anyhow::Error::from);
    text.and_then(|text| parse(text.trim_start_matches('\u{feff}')).map_err(Into::into))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Each server's listing in the shape of a `tools.json`, which the `eval` and `audit` examples read.
pub fn catalogue<'a>(listings: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Value {
    let servers = listings.into_iter().map(|(name, tools)| json!({"name": name, "tools": tools}));
    json!({"servers": servers.collect::<Vec<_>>()})
}

/// Replaces escape sequences and direction marks, with which others' text could hide, redraw or reorder ours.
pub fn printable(text: impl ToString) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.to_string()
        .replace(|c: char| reorders(c) || (c.is_control() && !matches!(c, '\n' | '\t')), "\u{fffd}")
}
