//! Changing single values in a JSON or TOML file, and leaving the rest as it was written.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use mcp_servers::files::{self, BYTE_ORDER_MARK};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, Table, TableLike};

/// A change to the value that `keys` lead to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// `None` stands for no such key.
    Replace {
        keys: Vec<String>,
        old: Option<Value>,
        new: Option<Value>,
    },
    Append {
        keys: Vec<String>,
        item: String,
    },
    Remove {
        keys: Vec<String>,
        item: String,
    },
}

impl Edit {
    pub fn reversed(&self) -> Self {
        match self.clone() {
            Self::Replace { keys, old, new } => Self::Replace { keys, old: new, new: old },
            Self::Append { keys, item } => Self::Remove { keys, item },
            Self::Remove { keys, item } => Self::Append { keys, item },
        }
    }

    pub fn keys(&self) -> &[String] {
        let (Self::Replace { keys, .. } | Self::Append { keys, .. } | Self::Remove { keys, .. }) = self;
        keys
    }
}

pub fn apply(file: &Path, text: &str, edits: &[Edit]) -> Result<String> {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let edited = if files::is_toml(file) { apply_to_toml(body, edits) } else { apply_to_json(body, edits) };
    let edited = edited.with_context(|| format!("cannot change {}", file.display()))?;
    Ok(text[..text.len() - body.len()].to_owned() + &edited)
}

fn apply_to_json(text: &str, edits: &[Edit]) -> Result<String> {
    let root = CstRootNode::parse(text, &files::json_options())?;
    for edit in edits {
        let (key, parents) = edit.keys().split_last().context("an edit has no key")?;
        let mut object = root.object_value_or_create().context("it is not an object")?;
        for key in parents {
            object =
                object.object_value_or_create(key).with_context(|| format!("`{key}` is not an object"))?;
        }
        // Readers take the last of two equal keys, and the editor the first.
        let named =
            object.properties().into_iter().filter(|property| property.decoded_name().as_ref() == Some(key));
        ensure!(named.count() <= 1, "it has `{key}` twice; remove one");
        match (edit, object.get(key)) {
            (Edit::Replace { new: Some(new), .. }, Some(property)) => property.set_value(json_input(new)),
            (Edit::Replace { new: Some(new), .. }, None) => drop(object.append(key, json_input(new))),
            (Edit::Replace { new: None, .. }, property) => {
                property.into_iter().for_each(|property| property.remove())
            }
            (Edit::Append { item, .. }, _) => {
                object
                    .array_value_or_create(key)
                    .with_context(|| format!("`{key}` is not a list"))?
                    .append(item.into());
            }
            (Edit::Remove { item, .. }, _) => {
                let elements = object.array_value(key).into_iter().flat_map(|list| list.elements());
                let equal =
                    elements.filter(|element| element.to_serde_value().is_some_and(|value| value == *item));
                equal.for_each(|element| element.remove());
            }
        }
    }
    Ok(root.to_string())
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), json_input(value))).collect(),
        ),
    }
}

fn apply_to_toml(text: &str, edits: &[Edit]) -> Result<String> {
    // The parser's own message quotes the line, which may hold a secret.
    let mut document: DocumentMut = text.parse().ok().context("it is not TOML")?;
    for edit in edits {
        let Edit::Replace { keys, new, .. } = edit else {
            unreachable!("no client keeps a list of names in TOML")
        };
        let (key, parents) = keys.split_last().context("an edit has no key")?;
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for key in parents {
            let mut missing = Table::new();
            missing.set_implicit(true);
            let parent = table.entry(key).or_insert(Item::Table(missing)).as_table_like_mut();
            table = parent.with_context(|| format!("`{key}` is not a table"))?;
        }
        let old = match new {
            Some(new) => {
                let item = Item::Value(new.serialize(ValueSerializer::new())?);
                table.insert(key, item.into_table().map_or_else(|item| item, Item::Table))
            }
            None => table.remove(key),
        };
        // A comment above a table may be about more than that table, so it stays in the file.
        let above = old.as_ref().and_then(|old| old.as_table()?.decor().prefix()?.as_str());
        if let Some(comment) = above.filter(|above| above.contains('#')) {
            let trailing = document.trailing().as_str().unwrap_or("").to_owned();
            document.set_trailing(trailing + comment);
        }
    }
    // toml_edit writes every line's end as LF.
    let edited = document.to_string();
    Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}
