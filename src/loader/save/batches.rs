//! Saved [`Batches`]: version 2, and version 1 with its migration.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calls::ticket;
use crate::error::{Error, Result};
use crate::event::Outcome;
use crate::json;
use crate::loader::batches::{Batches, Slot};
use crate::registry::ToolId;
use crate::saved::v3::{Arguments, HeldCall};
use crate::wire::{self, Declaration, Image, Refusal, SentCall, Stop, ToolCall};

const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(in crate::loader) struct SavedBatches {
    version: u32,
    /// These are read only once the version is known.
    #[serde(default)]
    calls: Value,
    #[serde(default)]
    response: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Response {
    number: Option<u64>,
    /// As text, so that no store can reorder their keys.
    messages: Option<Vec<Arguments>>,
    stop: Stop,
}

type SavedSlot = Slot<Reply>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SlotV1 {
    Unchecked,
    Asked(HeldCall),
    Approved(HeldCall),
    Denied(HeldCall, String),
    Running(IgnoredAny),
    Finished(IgnoredAny, Outcome, Reply),
    Answered(Reply),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    text: String,
    is_error: bool,
    refusal: Option<Refusal>,
    repeats: usize,
    loaded: Vec<ToolId>,
    revealed: Vec<Declaration>,
    /// Each with its media type, and its data in base64.
    images: Vec<(String, String)>,
}

impl SlotV1 {
    fn migrate(self) -> SavedSlot {
        let ticket = |call: HeldCall| ticket(None, call.number, &ToolCall(call.sent));
        match self {
            Self::Unchecked => Slot::Unchecked,
            Self::Asked(call) => Slot::Asked(ticket(call)),
            Self::Approved(call) => Slot::Approved(ticket(call)),
            Self::Denied(call, reason) => Slot::Denied { ticket: ticket(call), reason },
            Self::Running(_) => Slot::Running,
            Self::Finished(_, outcome, reply) => Slot::Finished(outcome, reply),
            Self::Answered(reply) => Slot::Answered(reply),
        }
    }
}

impl Reply {
    fn save(live: wire::Reply) -> Self {
        let wire::Reply { text, is_error, refusal, repeats, loaded, revealed, images, .. } = live;
        let images = images.into_iter().map(|image| (image.media_type, image.base64)).collect();
        Self { text, is_error, refusal, repeats, loaded, revealed, images }
    }

    fn open(self, call: &ToolCall) -> wire::Reply {
        let Self { text, is_error, refusal, repeats, loaded, revealed, images } = self;
        let images = images.into_iter().map(|(media_type, base64)| Image { media_type, base64 }).collect();
        wire::Reply { is_error, refusal, repeats, loaded, revealed, images, ..call.reply(text) }
    }
}

impl From<Batches> for SavedBatches {
    fn from(live: Batches) -> Self {
        let calls: Vec<_> =
            live.slots.into_iter().map(|(sent, slot)| (sent.0, slot.map_reply(Reply::save))).collect();
        let messages = live.messages.map(|messages| messages.into_iter().map(Arguments).collect());
        let response = Response { number: live.response, messages, stop: live.stop };
        Self { version: FORMAT, calls: serde_json::json!(calls), response: serde_json::json!(response) }
    }
}

impl TryFrom<SavedBatches> for Batches {
    type Error = Error;

    fn try_from(saved: SavedBatches) -> Result<Self> {
        const WHAT: &str = "the saved list of batches";
        json::ensure_version(WHAT, saved.version, FORMAT)?;
        let damaged = |cause| json::unparsable(WHAT, cause);
        let (calls, response): (Vec<(SentCall, SavedSlot)>, _) = if saved.version == 1 {
            let calls: Vec<(SentCall, SlotV1)> = serde_json::from_value(saved.calls).map_err(damaged)?;
            let response = Response { number: None, messages: None, stop: Stop::Finished };
            (calls.into_iter().map(|(sent, slot)| (sent, slot.migrate())).collect(), response)
        } else {
            let calls = serde_json::from_value(saved.calls).map_err(damaged)?;
            (calls, serde_json::from_value(saved.response).map_err(damaged)?)
        };
        let open = |(sent, slot): (SentCall, SavedSlot)| {
            let sent = ToolCall(sent);
            let slot = slot.map_reply(|reply| reply.open(&sent));
            (sent, slot)
        };
        let slots: Vec<_> = calls.into_iter().map(open).collect();
        let next = slots.iter().take_while(|(_, slot)| matches!(slot, Slot::Answered(_))).count();
        let messages = response
            .messages
            .map(|messages| messages.into_iter().map(|Arguments(message)| message).collect());
        Ok(Self { slots, next, response: response.number, messages, stop: response.stop })
    }
}
