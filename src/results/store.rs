//! The long results of one conversation or session, and the answers to reads of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::kept::Kept;
use super::pairing::CallFinder;
use super::short::OPENING;
use super::{Handle, Read};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{EventKind, ReadEvent};
use crate::event_queue::EventQueue;
use crate::registry::ToolId;
use crate::saved::v3::{ResultSizes, Shortened};
use crate::wire::{Digest, Item, Replacements, Reply, ToolCall};
use crate::{bounds, limits, text};

/// A restored loader has no results until its next request, so it answers a read with this, and fills it in then.
const PLACEHOLDER: &str = "[The part that was read is filled in when the request is prepared.]";
const GONE: &str = "[Nothing was read: no result with this handle is in the conversation any more. \
                    Check the handle, or call the original tool again if that is safe.]";

#[derive(Clone, Debug, Default)]
pub(crate) struct Results {
    /// How each long result was first sent, by the digest of its call's id and its text. `None` is whole.
    /// It is sent so ever after, whatever becomes of the policy or the catalogue.
    pub sent: BTreeMap<Digest, Option<Shortened>>,
    /// The results that can be read, oldest first. They are not saved, so a restored loader has `None`.
    pub at_hand: Option<Vec<Kept>>,
}

impl Results {
    /// Takes in a request's messages, and says which of their results to replace. `to_shorten` gives the tool that a call
    /// ran, if its long result is to be shortened, and `read` the arguments of a call that reads on.
    pub fn follow(
        &mut self,
        settings: &ResultSizes,
        items: &[Item<'_>],
        to_shorten: impl Fn(&ToolCall, &str) -> Option<ToolId>,
        read: impl Fn(&ToolCall) -> Option<Value>,
        events: &mut EventQueue,
    ) -> Result<Replacements> {
        let earlier = self.at_hand.replace(Vec::new()).into_iter().flatten();
        let earlier: BTreeMap<_, _> = earlier.map(|kept| (kept.handle, kept)).collect();
        let (mut present, mut replacements) = (BTreeSet::new(), Replacements::new());
        let mut pairing = CallFinder::new(items);
        for (message, item) in items.iter().enumerate() {
            for (nth, (id, text)) in item.results.iter().enumerate() {
                if text == PLACEHOLDER {
                    let arguments = pairing.call_of(message, nth).and_then(&read);
                    let read = arguments.and_then(|arguments| Read::parse(&arguments).ok());
                    let page = read.and_then(|read| Some(read.page(self.find(read.handle)?)));
                    replacements.insert((message, nth), page.as_deref().unwrap_or(GONE).into());
                } else if settings.is_long(text) {
                    let whole = Digest::of_text(text);
                    let (key, handle) = (Digest::of_text(id).then(whole), Handle::of(whole));
                    present.insert(key);
                    let tool = match self.sent.get(&key) {
                        Some(sent) => sent.as_ref().map(|sent| sent.tool.clone()),
                        None => pairing.call_of(message, nth).and_then(|call| to_shorten(call, text)),
                    };
                    let kept = tool.map(|tool| match earlier.get(&handle) {
                        Some(kept) => Kept { tool, ..kept.clone() },
                        None => Kept::new(handle, tool, text, settings),
                    });
                    self.sent.entry(key).or_insert_with(|| {
                        let kept = kept.as_ref()?;
                        events.emit(|| kept.event(id));
                        Some(Shortened { tool: kept.tool.clone(), whole, short: key_of(id, &kept.short) })
                    });
                    replacements.extend(kept.as_ref().map(|kept| ((message, nth), Arc::clone(&kept.short))));
                    self.at_hand.get_or_insert_default().extend(kept);
                } else if text.starts_with(OPENING) {
                    self.ensure_not_fed_back(id, text)?;
                }
            }
        }
        if self.sent.len() > present.len() + bounds::ABSENT_RESULTS {
            self.sent.retain(|key, _| present.contains(key));
        }
        Ok(replacements)
    }

    /// A short form in place of its result means that the host kept a prepared body, and is about to lose the result.
    fn ensure_not_fed_back(&self, id: &str, text: &str) -> Result<()> {
        let short = key_of(id, text);
        let is_lost = |sent: &Shortened| sent.short == short && self.find(Handle::of(sent.whole)).is_none();
        if !self.sent.values().flatten().any(is_lost) {
            return Ok(());
        }
        let message = format!(
            "the history has the short form of the result of `{}`, so the rest could not be read; \
             keep your own history and not the prepared one, or build the loader with `long_results(None)`",
            text::excerpt(id, limits::NAME_BYTES)
        );
        Err(Error::new(ErrorKind::Body, message))
    }

    /// Keeps a result for a host that has no history. The oldest give way, though never the new one.
    pub fn keep(&mut self, tool: &ToolId, whole: &str, settings: &ResultSizes) -> Kept {
        let new = Kept::new(Handle::of(Digest::of_text(whole)), tool.clone(), whole, settings);
        let at_hand = self.at_hand.get_or_insert_default();
        at_hand.retain(|kept| kept.handle != new.handle);
        let room = bounds::SESSION_RESULT_BYTES.saturating_sub(whole.len());
        let fits = text::fits_in(room, |kept: &&Kept| kept.whole.len());
        let staying = at_hand.iter().rev().take_while(fits).count();
        at_hand.drain(..at_hand.len() - staying);
        at_hand.push(new.clone());
        new
    }

    /// Answers a call that reads on, or fails with what the model should change. A call that is checked again is not `is_new`.
    pub fn answer(
        &self,
        call: &ToolCall,
        is_new: bool,
        arguments: &Value,
        events: &mut EventQueue,
    ) -> Result<Reply, String> {
        let read = Read::parse(arguments)?;
        let is_script = call.0.script.is_some();
        let mut not_at_hand = self.sent.values().flatten().filter(|_| self.at_hand.is_none());
        let (tool, text) = match self.find(read.handle) {
            Some(kept) if !is_script => (&kept.tool, read.page(kept)),
            Some(kept) if read.is_of_whole() => (&kept.tool, kept.value()),
            Some(_) => return Err("a script gets the whole result, so give only `result`".into()),
            None => match not_at_hand.find(|sent| Handle::of(sent.whole) == read.handle) {
                Some(sent) if !is_script => (&sent.tool, PLACEHOLDER.into()),
                Some(_) => return Err("this script cannot reach the result, but your next one can".into()),
                None if is_script => return Err("no result with this handle is in the conversation".into()),
                None => return Ok(call.reply(GONE)),
            },
        };
        if is_new {
            events.emit(|| EventKind::Read(ReadEvent { call_id: call.id().into(), tool: tool.clone() }));
        }
        Ok(call.reply(text))
    }

    fn find(&self, handle: Handle) -> Option<&Kept> {
        self.at_hand.iter().flatten().rfind(|kept| kept.handle == handle)
    }

    /// Whether the model gets a short form of this result.
    pub fn is_shortened(&self, id: &str, text: &str) -> bool {
        matches!(self.sent.get(&key_of(id, text)), Some(Some(_)))
    }

    /// The tokens of the last request's results that the model was not sent.
    pub fn held_back_tokens(&self) -> usize {
        self.at_hand.iter().flatten().map(|kept| kept.held_back_tokens).sum()
    }
}

fn key_of(id: &str, text: &str) -> Digest {
    Digest::of_text(id).then(Digest::of_text(text))
}
