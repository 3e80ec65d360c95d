//! The events that the host has not taken yet.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::bounds::{self, json_size};
use crate::event::{self, Event, EventKind};

/// What a loader's [events](crate::LazyLoader::take_events) hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Recording {
    /// No events are kept.
    #[default]
    Off,
    /// Tools, reasons, scores, tokens and outcomes, but no user text, query or arguments.
    Decisions,
    /// Also the user's latest message, search queries, and the names and arguments that the model sent.
    WithContent,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct EventQueue {
    pub recording: Recording,
    pub shadow: bool,
    /// The agent's role at the last request or call.
    pub role: Option<String>,
    /// How many events were dropped for lack of room since the host last took any.
    pub dropped: u64,
    /// Each event with its size as JSON.
    waiting: VecDeque<(Event, usize)>,
    bytes: usize,
}

impl EventQueue {
    pub fn new(recording: Recording, shadow: bool) -> Self {
        Self { recording, shadow, ..Self::default() }
    }

    /// A queue that stamps events as this one does, and holds none.
    pub fn emptied(&self) -> Self {
        Self { role: self.role.clone(), ..Self::new(self.recording, self.shadow) }
    }

    pub fn keeps_content(&self) -> bool {
        self.recording == Recording::WithContent
    }

    /// Builds an event only if something will read it.
    pub fn emit(&mut self, kind: impl FnOnce() -> EventKind) {
        let records = self.recording != Recording::Off;
        if records || event::is_traced() {
            let event = Event::new(self.role.clone(), self.shadow, kind());
            event.trace();
            if records {
                let size = json_size(&event);
                self.push(event, size);
            }
        }
    }

    /// Adds an event from a save, which opens whole.
    pub fn restore(&mut self, event: Event) {
        let size = json_size(&event);
        self.bytes += size;
        self.waiting.push_back((event, size));
    }

    /// Adds an event, and drops the oldest ones that no longer fit.
    fn push(&mut self, event: Event, size: usize) {
        self.shrink_to(bounds::WAITING_EVENT_BYTES.saturating_sub(size));
        self.bytes += size;
        self.waiting.push_back((event, size));
    }

    /// Makes this queue's events the latest, after those of `earlier`.
    pub fn put_behind(&mut self, earlier: Self) {
        let own = std::mem::replace(&mut self.waiting, earlier.waiting);
        (self.bytes, self.dropped) = (earlier.bytes, earlier.dropped);
        own.into_iter().for_each(|(event, size)| self.push(event, size));
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((_, size)) = self.waiting.pop_front()
        {
            self.bytes -= size;
            self.dropped += 1;
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = &Event> {
        self.waiting.iter().map(|(event, _)| event)
    }

    pub fn take(&mut self, now: u64) -> Vec<Event> {
        (self.bytes, self.dropped) = (0, 0);
        self.waiting.drain(..).map(|(event, _)| Event { time: now, ..event }).collect()
    }
}
