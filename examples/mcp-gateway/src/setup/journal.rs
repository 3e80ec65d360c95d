//! Making changes to files, and keeping what is needed to undo them.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use mcp_servers::files::{BYTE_ORDER_MARK, parse_settings, read_file, write_file};
use serde::{Deserialize, Serialize};

use super::edit::{self, Edit};
use crate::clients::Client;
use crate::clients::stored;

const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub file: PathBuf,
    /// `None` stands for no file.
    pub before: Option<String>,
    pub after: Option<String>,
    edits: Vec<Edit>,
}

impl Change {
    pub fn of(file: PathBuf, edits: Vec<Edit>) -> Result<Self> {
        let before = text_of(&file)?;
        let after = Some(edit::apply(&file, before.as_deref().unwrap_or("{}\n"), &edits)?);
        Ok(Self { file, before, after, edits })
    }

    /// Fails if the file is no longer as it was read, since a running client may write to it.
    pub fn make(&self) -> Result<()> {
        let Self { file, before, after, .. } = self;
        ensure!(
            text_of(file)? == *before,
            "{} has just changed; close the client and try again",
            file.display()
        );
        match after {
            Some(text) => write_file(file, text),
            None => fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display())),
        }
    }

    /// The text with this change taken back: the very bytes if nothing else has changed since, or else edit by edit.
    fn undone(&self, now: Option<&str>, is_ours: bool, notes: &mut Vec<String>) -> Result<Option<String>> {
        let file = self.file.display();
        if now == self.after.as_deref() || now == self.before.as_deref() {
            return Ok(self.before.clone());
        }
        let Some(now) = now else { return Ok(None) };
        if is_ours {
            notes.push(format!(
                "{file} was edited, so it is kept. The client gets its entries back without those edits."
            ));
            return Ok(Some(now.to_owned()));
        }
        let root = parse_settings(&self.file, now.trim_start_matches(BYTE_ORDER_MARK));
        let root = root.with_context(|| format!("cannot read {file}"))?;
        let mut edits = Vec::new();
        for edit in self.edits.iter().rev() {
            let has_key = edit.keys().iter().try_fold(&root, |value, key| value.get(key)).is_some();
            match edit {
                Edit::Replace { keys, new: None, .. } if has_key => {
                    notes.push(format!("{file} has a new `{}`, which is kept.", keys.join(".")));
                }
                Edit::Replace { old: None, .. } | Edit::Append { .. } if !has_key => {}
                _ => edits.push(edit.reversed()),
            }
        }
        edit::apply(&self.file, now, &edits).map(Some)
    }
}

/// Every change that `setup` has made for one client, the oldest first.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    changes: Vec<Change>,
}

impl Journal {
    fn path(client: Client) -> Result<PathBuf> {
        Ok(stored::folder(client)?.join("undo").join("journal.json"))
    }

    pub fn read(client: Client) -> Result<Self> {
        let path = Self::path(client)?;
        if !path.exists() {
            return Ok(Self { version: FORMAT, changes: Vec::new() });
        }
        // serde's error could quote a secret.
        let journal: Self =
            read_file(&path, |text| serde_json::from_str(text).map_err(|_| anyhow!("it is damaged")))?;
        ensure!(journal.version == FORMAT, "a newer mcp-gateway wrote {}", path.display());
        Ok(journal)
    }

    /// Notes the changes before it makes them, so that an interrupted run can be undone too.
    pub fn make(mut self, client: Client, changes: &[Change]) -> Result<()> {
        self.changes.extend_from_slice(changes);
        write_file(&Self::path(client)?, &serde_json::to_string(&self)?)?;
        changes.iter().try_for_each(Change::make)
    }

    /// One change for each file, which takes back all that was done to it. The client's files come first.
    pub fn undoing(&self, client: Client, notes: &mut Vec<String>) -> Result<Vec<Change>> {
        let (mut undoing, ours) = (Vec::<Change>::new(), stored::folder(client)?);
        for change in self.changes.iter().rev() {
            if !undoing.iter().any(|known| known.file == change.file) {
                let now = text_of(&change.file)?;
                undoing.push(Change {
                    file: change.file.clone(),
                    before: now.clone(),
                    after: now,
                    edits: Vec::new(),
                });
            }
            let undo = undoing.iter_mut().find(|known| known.file == change.file).expect("it was just added");
            undo.after = change.undone(undo.after.as_deref(), change.file.starts_with(&ours), notes)?;
        }
        undoing.retain(|change| change.before != change.after);
        undoing.sort_by_key(|change| change.file.starts_with(&ours));
        Ok(undoing)
    }

    pub fn forget(client: Client) -> Result<()> {
        let path = Self::path(client)?;
        if path.exists() {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}

fn text_of(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", file.display())),
    }
}
