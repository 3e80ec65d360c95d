//! The file of events that the audit reads.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use tool_attention::Session;

use crate::log;

pub struct EventLog(File);

impl EventLog {
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(path);
        file.map(Self).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Appends the session's new events in one write, so that several gateways can share a file.
    pub fn append(&self, session: &mut Session) {
        let events = session.take_events(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        let lines = events.iter().map(|event| serde_json::to_string(event).expect("an event is JSON") + "\n");
        if let Err(error) = (&self.0).write_all(lines.collect::<String>().as_bytes()) {
            log::line(format!("cannot write the events: {error}"));
        }
    }
}
