//! The events that the host has not taken yet.

mod meter;

use std::collections::{BTreeMap, VecDeque};

use crate::error::Result;
use crate::event::{self, Event, EventKind, MODEL_LABEL, Recording};
use crate::saved::v3::Meter;
use crate::wire::TokenUsage;
use crate::{bounds, json, limits};

#[derive(Clone, Debug, Default)]
pub(crate) struct EventQueue {
    pub recording: Recording,
    pub shadow: bool,
    /// The agent's role at the last request or call.
    pub role: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub meter: Meter,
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
        let (role, labels, meter) = (self.role.clone(), self.labels.clone(), self.meter.clone());
        Self { role, labels, meter, dropped: self.dropped, ..Self::new(self.recording, self.shadow) }
    }

    pub fn keeps_content(&self) -> bool {
        self.recording == Recording::WithContent
    }

    pub fn set_label(&mut self, name: String, value: String) -> Result<()> {
        limits::ensure("a label's name", name.len(), limits::NAME_BYTES, "bytes")?;
        limits::ensure(&format!("the label `{name}`"), value.len(), limits::NAME_BYTES, "bytes")?;
        let count = self.labels.len() + usize::from(!self.labels.contains_key(&name));
        limits::ensure("the loader", count, limits::LABELS, "labels")?;
        // Each model has a cache of its own.
        if name == MODEL_LABEL && self.labels.get(&name) != Some(&value) {
            self.meter.billed = None;
        }
        self.labels.insert(name, value);
        Ok(())
    }

    pub fn record_usage(&mut self, usage: TokenUsage) {
        let event = self.meter.note_response(usage);
        self.emit(|| EventKind::Usage(event));
    }

    /// Builds an event only if something will read it.
    pub fn emit(&mut self, kind: impl FnOnce() -> EventKind) {
        #[cfg(feature = "tracing")]
        let is_traced = tracing::enabled!(target: "tool_attention", tracing::Level::DEBUG);
        #[cfg(not(feature = "tracing"))]
        let is_traced = false;
        if self.recording == Recording::Off && !is_traced {
            return;
        }
        let (role, shadow, labels) = (self.role.clone(), self.shadow, self.labels.clone());
        let event = Event { version: event::FORMAT, time: 0, role, shadow, labels, kind: kind() };
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "tool_attention",
            role = event.role,
            shadow,
            labels = (!event.labels.is_empty()).then(|| tracing::field::debug(&event.labels)),
            event = serde_json::to_string(&event.kind).expect("an event is plain data"),
        );
        if self.recording != Recording::Off {
            self.push(event, bounds::WAITING_EVENT_BYTES);
        }
    }

    /// Adds an event, and drops the oldest ones that no longer fit in `room` bytes.
    pub fn push(&mut self, event: Event, room: usize) {
        let size = json::size(&event);
        self.shrink_to(room.saturating_sub(size));
        self.bytes += size;
        self.waiting.push_back((event, size));
    }

    /// Makes this queue's events the latest, after those of `earlier`.
    pub fn put_behind(&mut self, earlier: Self) {
        let own = std::mem::replace(&mut self.waiting, earlier.waiting);
        (self.bytes, self.dropped) = (earlier.bytes, earlier.dropped);
        own.into_iter().for_each(|(event, _)| self.push(event, bounds::WAITING_EVENT_BYTES));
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
