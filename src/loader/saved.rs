//! The envelope around a saved loader.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;

use super::LazyLoader;
use super::state::State;
use crate::error::{Error, ErrorKind, Result};
use crate::wire::Digest;
use crate::{json, limits};

const FORMAT: u32 = 1;
const WHAT: &str = "the saved loader";

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    /// Of the state's values, so that a store may reorder keys. It shows damage, and is no defence against forgery.
    #[serde(default)]
    checksum: Value,
    #[serde(default)]
    state: Value,
}

impl Envelope {
    fn seal(state: &State) -> serde_json::Result<Self> {
        let state = json::sorted(serde_json::to_value(state)?);
        Ok(Self { version: FORMAT, checksum: String::from(Digest::of(&state)).into(), state })
    }

    fn open(self) -> Result<State> {
        json::ensure_version(WHAT, self.version, FORMAT)?;
        // A fuzzer cannot guess a checksum, and must get past it to reach the rest.
        if self.checksum != String::from(Digest::of(&self.state)) && !cfg!(fuzzing) {
            return Err(damaged("its checksum does not match"));
        }
        let state: State = serde_json::from_value(self.state).map_err(damaged)?;
        state.options.validate().map_err(damaged)?;
        let positions = state.entries.iter().map(|entry| entry.position);
        if !positions.chain([state.history.messages.len()]).is_sorted() {
            return Err(damaged("its entries are out of order"));
        }
        Ok(state)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Format, format!("{WHAT} is damaged: {cause}"))
}

impl LazyLoader {
    /// Saves the loader as versioned JSON. Restored, in any process and any later release, it repeats the same bytes.
    /// It holds no message, but does hold the arguments of calls that await confirmation, and events not yet taken.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Restores what [`to_json`](Self::to_json) or serde saved.
    ///
    /// # Errors
    /// If the text is damaged, too large, or from a newer release.
    pub fn from_json(json: &str) -> Result<Self> {
        limits::ensure(WHAT, json.len(), limits::SAVED_BYTES, "bytes")?;
        json::parse::<Envelope>(json).map_err(damaged)?.open().map(Self)
    }
}

impl Serialize for LazyLoader {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Envelope::seal(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LazyLoader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Envelope::deserialize(deserializer)?.open().map(Self).map_err(de::Error::custom)
    }
}
