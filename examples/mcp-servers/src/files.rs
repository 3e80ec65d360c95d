//! Reading and writing the user's files.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use jsonc_parser::ParseOptions;
use serde_json::Value;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Parses a text file. An error names the file.
pub fn read_file<T, E: Into<anyhow::Error>>(path: &Path, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    let text = fs::read_to_string(path).map_err(anyhow::Error::from);
    text.and_then(|text| parse(text.trim_start_matches(BYTE_ORDER_MARK)).map_err(Into::into))
        .with_context(|| format!("cannot read {}", path.display()))
}

/// Reads TOML, or JSON with comments and trailing commas. A file that does not exist reads as null.
pub fn read_settings(path: &Path) -> Result<Value> {
    if path.exists() { read_file(path, |text| parse_settings(path, text)) } else { Ok(Value::Null) }
}

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// An error gives the place without quoting it, since the line may hold a secret.
pub fn parse_settings(path: &Path, text: &str) -> Result<Value> {
    if !is_toml(path) {
        return Ok(jsonc_parser::parse_to_serde_value(text, &json_options())?);
    }
    toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or(text);
        anyhow!("{} on line {}", error.message(), before.split('\n').count())
    })
}

/// Comments and trailing commas, but none of the liberties that no client takes.
pub fn json_options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

/// Replaces a file in one step, keeping its permissions and any link to it. Only the user can read a new file.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().context("it is not a file")?;
        create_private_folder(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn create_private_folder(path: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// The path that an environment variable holds.
pub fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub fn home() -> Result<PathBuf> {
    path_from(if cfg!(windows) { "USERPROFILE" } else { "HOME" }).context("the variable HOME is not set")
}

/// Where the gateway keeps its files. It follows no XDG variable, since some clients do not pass those on.
pub fn own_folder() -> Result<PathBuf> {
    Ok(home()?.join(".config").join("mcp-gateway"))
}

/// A file name that stands for `key` without giving it away.
pub fn hashed_name(key: &str) -> String {
    let digest = hmac_sha256::Hash::hash(key.as_bytes());
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect::<String>() + ".json"
}
