//! The gateway's own configs, which hold the entries that `setup` took out of a client's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_servers::files::{hashed_name, own_folder};
use serde_json::Value;

use super::{Client, Place, files_in};

pub fn folder(client: Client) -> Result<PathBuf> {
    Ok(own_folder()?.join(client.to_string()))
}

/// The config for the gateway's entry `name` in `place`.
pub fn path(client: Client, place: &Place, name: &str) -> Result<PathBuf> {
    let hashed = hashed_name(&format!("{} {:?}", place.file.display(), place.keys));
    Ok(folder(client)?.join(format!("{name}-{}.json", &hashed[..8])))
}

pub fn all(client: Client) -> Result<Vec<PathBuf>> {
    files_in(&folder(client)?, "json")
}

/// An entry's command and arguments.
fn words(entry: &Value) -> Vec<&str> {
    let parts = [&entry["command"], &entry["args"]].into_iter();
    let words = parts.flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    words.filter_map(Value::as_str).collect()
}

pub fn is_gateway(entry: &Value) -> bool {
    let words = words(entry);
    let program = words.first().and_then(|command| Path::new(command).file_stem());
    program.is_some_and(|program| program == env!("CARGO_PKG_NAME"))
        || words.iter().any(|word| own_folder().is_ok_and(|folder| Path::new(word).starts_with(folder)))
}

/// The value of an option among an entry's arguments.
pub fn option<'a>(entry: &'a Value, name: &str) -> Option<&'a str> {
    let words = words(entry);
    let joined = words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    joined.or_else(|| words.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1]))
}

/// The config of an entry that `setup` wrote.
pub fn config_of(client: Client, entry: &Value) -> Option<PathBuf> {
    let (path, folder) = (PathBuf::from(option(entry, "--config")?), folder(client).ok()?);
    path.starts_with(folder).then_some(path)
}
