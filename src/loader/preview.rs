//! Looking at a request without preparing it.

use serde_json::Value;

use super::plan::Planner;
use super::{LazyLoader, prepare};
use crate::error::Result;
use crate::gate::{Access, Agent, Explanation, Gate, Holdings};
use crate::score::Conversation;
use crate::wire::{Item, Message};

/// What [`prepare`](LazyLoader::prepare) or [`step`](LazyLoader::step) takes: a request's body, or neutral messages.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Request<'a> {
    /// A provider's JSON.
    Body(&'a Value),
    /// One message for each of the host's.
    Messages(&'a [Message<'a>]),
}

impl<'a> From<&'a Value> for Request<'a> {
    fn from(body: &'a Value) -> Self {
        Self::Body(body)
    }
}

impl<'a> From<&'a [Message<'a>]> for Request<'a> {
    fn from(history: &'a [Message<'a>]) -> Self {
        Self::Messages(history)
    }
}

impl<'a> From<&'a Vec<Message<'a>>> for Request<'a> {
    fn from(history: &'a Vec<Message<'a>>) -> Self {
        history.as_slice().into()
    }
}

/// Calls `look` with the conversation in `request`, once the loader has followed it.
pub(super) fn look_at<T>(
    mut loader: LazyLoader,
    gate: &Gate,
    request: Request<'_>,
    look: impl FnOnce(&mut LazyLoader, &Conversation<'_>) -> Result<T>,
) -> Result<T> {
    let body;
    let (items, link) = match request {
        Request::Body(request) => {
            (body, _) = prepare::parse(&mut loader, gate, request)?;
            (body.items(), body.link())
        }
        Request::Messages(history) => (history.iter().map(Item::from).collect(), None),
    };
    let conversation = prepare::follow(&mut loader, &items, link, None).0.conversation(&loader.calls.ledger);
    look(&mut loader, &conversation)
}

pub(super) fn explain(
    mut loader: LazyLoader,
    gate: &Gate,
    agent: &Agent,
    request: Request<'_>,
    id: &str,
) -> Result<Explanation> {
    match request {
        Request::Body(body) => drop(loader.prepare(gate, agent, body)?),
        Request::Messages(history) => drop(loader.step(gate, agent, history)?),
    }
    look_at(loader, gate, request, |LazyLoader { options, host_tools, prompt, calls, .. }, conversation| {
        let access = Access::new(gate, agent, calls.ledger.facts())?;
        let planner = Planner { access: &access, options, host_tools, ledger: &calls.ledger, prompt };
        let holdings = Holdings { spare_tokens: Some(0), ..planner.holdings(&[], false) };
        access.explain(conversation, &holdings, id)
    })
}
