//! `mcp-gateway setup`: putting the gateway in the place of a client's servers, and undoing that.

mod edit;
mod entry;
mod journal;
mod plan;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use mcp_servers::Secrets;
use similar::TextDiff;

use self::journal::{Change, Journal};
use self::plan::Plan;
use crate::clients::Client;
use crate::clients::stored;
use crate::print;

#[derive(Args)]
pub struct SetupOptions {
    /// Its servers for the user, and for the project in the current folder, are moved.
    client: Client,
    /// Leaves this server where it is. May be repeated.
    #[arg(long, value_name = "SERVER")]
    keep: Vec<String>,
    /// Shows the change without making it.
    #[arg(long)]
    dry_run: bool,
    /// Takes back all that `setup` has done for this client, in every project.
    #[arg(long, conflicts_with = "keep")]
    undo: bool,
}

pub fn run(options: &SetupOptions) -> Result<ExitCode> {
    let journal = Journal::read(options.client)?;
    let has_changes = if options.undo { undo(options, &journal)? } else { set_up(options, journal)? };
    print(&match (has_changes, options.dry_run) {
        (false, _) => "Nothing to change.\n".into(),
        (true, true) => "Nothing was changed, since this is a dry run.\n".into(),
        (true, false) if options.undo => "Undone. Restart the client.\n".into(),
        (true, false) => format!(
            "Done. Restart the client.\nTo see what it saves: mcp-gateway check --client {0}\nTo go back: mcp-gateway setup {0} --undo\n",
            options.client
        ),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn set_up(options: &SetupOptions, journal: Journal) -> Result<bool> {
    let SetupOptions { client, keep, dry_run, .. } = options;
    let settings = client.settings()?;
    let names: Vec<_> = settings.places.iter().flat_map(|place| place.entries.keys()).collect();
    ensure!(!names.is_empty(), "{client} has no servers, for the user or in this folder");
    for name in keep {
        ensure!(names.contains(&name), "--keep names {name}, but {client} has no such server");
    }
    let mut plan = Plan::new(*client, &settings, keep)?;
    let changes = plan.changes()?;
    if !changes.is_empty() {
        plan.notes.extend(caution(*client).map(str::to_owned));
    }
    let (ours, mut report) = (stored::folder(*client)?, String::new());
    for change in changes.iter().filter(|change| !change.file.starts_with(&ours)) {
        report += &difference(change, &plan.secrets);
    }
    print(&plan.notes.iter().fold(report, |report, note| report + note + "\n"))?;
    if !dry_run && !changes.is_empty() {
        journal.make(*client, &changes)?;
    }
    Ok(!changes.is_empty())
}

fn undo(options: &SetupOptions, journal: &Journal) -> Result<bool> {
    let mut notes = Vec::new();
    let changes = journal.undoing(options.client, &mut notes)?;
    for change in &changes {
        let verb = if change.after.is_some() { "Restoring" } else { "Removing" };
        notes.push(format!("{verb} {}", change.file.display()));
    }
    print(&notes.iter().map(|note| format!("{note}\n")).collect::<String>())?;
    if !options.dry_run {
        changes.iter().try_for_each(Change::make)?;
        Journal::forget(options.client)?;
    }
    Ok(!changes.is_empty())
}

/// What `setup` cannot see of a client.
fn caution(client: Client) -> Option<&'static str> {
    match client {
        Client::ClaudeDesktop | Client::Cursor | Client::VsCode => Some(
            "Warning: what you have switched off in this client's window is not in its files, and is on behind the gateway. \
             List such tools under `disabledTools` in the server's entry, in the gateway's config.",
        ),
        Client::ClaudeCode | Client::Opencode => Some(
            "A server no longer gets the client's whole environment. Name the variables that it needs in its entry.",
        ),
        Client::Codex | Client::Gemini => None,
    }
}

/// Unchanged lines are left out, since they may hold secrets that are no server's.
fn difference(change: &Change, secrets: &Secrets) -> String {
    let [before, after] =
        [&change.before, &change.after].map(|text| text.as_deref().unwrap_or("").replace('\r', ""));
    let lines = TextDiff::from_lines(&before, &after).unified_diff().context_radius(0).to_string();
    format!("--- {}\n{}\n", change.file.display(), secrets.hide(&lines))
}
