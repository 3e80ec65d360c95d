//! The envelope around a saved loader, whose versions are in [`saved`](crate::saved).

mod batches;
mod state;

pub(super) use batches::SavedBatches;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

use super::LazyLoader;
use crate::error::Result;
use crate::saved::{v1, v2};
use crate::wire::Digest;
use crate::{json, limits};

const FORMAT: u32 = 3;
const LARGE_BYTES: usize = 1 << 20;
const ENVELOPE_BYTES: usize = 256;
const WHAT: &str = "the saved loader";

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    #[serde(default)]
    revision: u64,
    /// Of the state's values, so that a store may reorder keys. It shows damage, and is no defence against forgery.
    #[serde(default)]
    checksum: Value,
    #[serde(default)]
    state: Value,
}

impl Envelope {
    fn seal(loader: &LazyLoader) -> serde_json::Result<Self> {
        let mut saved = state::save(loader);
        // Each part has a limit of its own, but together they could pass what `from_json` takes. Events give way first.
        if loader.calls.pending.bytes() + loader.calls.unfinished.bytes() + loader.events.bytes()
            > LARGE_BYTES
        {
            let excess = (json::size(&saved) + ENVELOPE_BYTES).saturating_sub(limits::SAVED_BYTES);
            let mut events = loader.events.clone();
            events.shrink_to(events.bytes().saturating_sub(excess));
            saved.events = state::save_events(&events);
        }
        let state = json::sorted(serde_json::to_value(saved)?);
        Ok(Self {
            version: FORMAT,
            revision: loader.revision,
            checksum: String::from(Digest::of(&state)).into(),
            state,
        })
    }

    fn open(self) -> Result<LazyLoader> {
        json::ensure_version(WHAT, self.version, FORMAT)?;
        // A fuzzer cannot guess a checksum, and must get past it to reach the rest.
        if self.checksum != String::from(Digest::of(&self.state)) && !cfg!(fuzzing) {
            return Err(json::damaged(WHAT, "its checksum does not match"));
        }
        let newest = match self.version {
            1 => serde_json::from_value(self.state).map(v1::Loader::migrate).map(v2::Loader::migrate),
            2 => serde_json::from_value(self.state).map(v2::Loader::migrate),
            _ => serde_json::from_value(self.state),
        };
        let mut loader = state::open(newest.map_err(|cause| json::unparsable(WHAT, cause))?, self.revision);
        loader.options.validate().map_err(|cause| json::damaged(WHAT, cause))?;
        let positions = loader.prompt.entries.iter().map(|entry| entry.position);
        if !positions.chain([loader.history.messages.len()]).is_sorted() {
            return Err(json::damaged(WHAT, "its entries are out of order"));
        }
        let ledger = &mut loader.calls.ledger;
        let numbers = ledger.records.iter().map(|record| record.number);
        if !numbers.chain([ledger.next_number()]).is_sorted_by(|a, b| a < b) {
            return Err(json::damaged(WHAT, "its calls are out of order"));
        }
        ledger.reindex();
        Ok(loader)
    }
}

pub(super) fn open(json: &str) -> Result<LazyLoader> {
    limits::ensure(WHAT, json.len(), limits::SAVED_BYTES, "bytes")?;
    json::parse::<Envelope>(json).map_err(|cause| json::unparsable(WHAT, cause))?.open()
}

impl Serialize for LazyLoader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Envelope::seal(self).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LazyLoader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Envelope::deserialize(deserializer)?.open().map_err(de::Error::custom)
    }
}
