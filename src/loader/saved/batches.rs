//! Version 1 of saved [`Batches`].

use serde::{Deserialize, Serialize};

use super::live::Form;
use super::v2::calls::HeldCall;
use crate::error::{Error, Result};
use crate::event::Outcome;
use crate::json;
use crate::loader::batches::{self, Batches};
use crate::registry::ToolId;
use crate::wire::{self, Declaration, Refusal, SentCall, ToolCall};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(in crate::loader) struct SavedBatches {
    version: u32,
    /// Read only once the version is known.
    #[serde(default)]
    calls: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Slot {
    Unchecked,
    Asked(HeldCall),
    Approved(HeldCall),
    Denied(HeldCall, String),
    Running(Option<HeldCall>),
    Finished(HeldCall, Outcome, Reply),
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

impl Reply {
    fn save(live: wire::Reply) -> Self {
        let wire::Reply { text, is_error, refusal, repeats, loaded, revealed, images, .. } = live;
        let images = images.into_iter().map(|image| (image.media_type, image.base64)).collect();
        Self { text, is_error, refusal, repeats, loaded, revealed, images }
    }

    fn open(self, call: &ToolCall) -> wire::Reply {
        let Self { text, is_error, refusal, repeats, loaded, revealed, images } = self;
        let reply = wire::Reply { is_error, refusal, repeats, loaded, revealed, ..call.reply(text) };
        images.into_iter().fold(reply, |reply, (media_type, base64)| reply.with_image(media_type, base64))
    }
}

impl From<Batches> for SavedBatches {
    fn from(live: Batches) -> Self {
        let save = |(sent, slot): (ToolCall, batches::Slot)| {
            let slot = match slot {
                batches::Slot::Unchecked => Slot::Unchecked,
                batches::Slot::Asked(call) => Slot::Asked(Form::save(&call)),
                batches::Slot::Approved(call) => Slot::Approved(Form::save(&call)),
                batches::Slot::Denied(call, reason) => Slot::Denied(Form::save(&call), reason),
                batches::Slot::Running(call) => Slot::Running(Form::save(&call)),
                batches::Slot::Finished(call, outcome, reply) => {
                    Slot::Finished(Form::save(&call), outcome, Reply::save(reply))
                }
                batches::Slot::Answered(reply) => Slot::Answered(Reply::save(reply)),
            };
            (sent.0, slot)
        };
        let calls: Vec<_> = live.slots.into_iter().map(save).collect();
        Self { version: FORMAT, calls: json::sorted(serde_json::to_value(calls).unwrap_or_default()) }
    }
}

impl TryFrom<SavedBatches> for Batches {
    type Error = Error;

    fn try_from(saved: SavedBatches) -> Result<Self> {
        const WHAT: &str = "the saved list of batches";
        json::ensure_version(WHAT, saved.version, FORMAT)?;
        let calls: Vec<(SentCall, Slot)> =
            serde_json::from_value(saved.calls).map_err(|cause| json::unparsable(WHAT, cause))?;
        let open = |(sent, slot)| {
            let sent = ToolCall(sent);
            let slot = match slot {
                Slot::Unchecked => batches::Slot::Unchecked,
                Slot::Asked(call) => batches::Slot::Asked(call.open()),
                Slot::Approved(call) => batches::Slot::Approved(call.open()),
                Slot::Denied(call, reason) => batches::Slot::Denied(call.open(), reason),
                Slot::Running(call) => batches::Slot::Running(call.open()),
                Slot::Finished(call, outcome, reply) => {
                    batches::Slot::Finished(call.open(), outcome, reply.open(&sent))
                }
                Slot::Answered(reply) => batches::Slot::Answered(reply.open(&sent)),
            };
            (sent, slot)
        };
        let slots: Vec<_> = calls.into_iter().map(open).collect();
        let next = slots.iter().take_while(|(_, slot)| matches!(slot, batches::Slot::Answered(_))).count();
        Ok(Self { slots, next })
    }
}
