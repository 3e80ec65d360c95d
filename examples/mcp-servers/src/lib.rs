//! Reads an MCP client's config, and connects to its servers over stdio or Streamable HTTP.

mod call;
pub mod config;
mod connection;
mod explain;
pub mod files;
mod host;
mod http;
mod in_order;
mod listing;
mod mend;
pub mod oauth;
mod process;
mod secrets;

use serde_json::{Value, json};

pub use call::CallError;
pub use config::{Config, Server};
pub use connection::Connection;
pub use files::read_file;
pub use host::{Caller, Host, Unattended};
pub use http::install_tls;
pub use listing::List;
pub use secrets::Secrets;

/// Takes one line for the log, from which secrets have been removed.
pub type Log = fn(String);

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
