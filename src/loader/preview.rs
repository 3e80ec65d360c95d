//! Looking at a request without preparing it.

use serde_json::Value;

use super::LazyLoader;
use super::plan::Planner;
use crate::error::Result;
use crate::gate::{Access, Agent, Explanation, Gate, Holdings};
use crate::score::Conversation;
use crate::wire::{Item, Message};

/// What [`prepare`](LazyLoader::prepare) or [`step`](LazyLoader::step) takes: a request's body, or neutral messages.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a>(Form<'a>);

#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    Body(&'a Value),
    Messages(&'a [Message<'a>]),
}

impl<'a> From<&'a Value> for Request<'a> {
    fn from(body: &'a Value) -> Self {
        Self(Form::Body(body))
    }
}

impl<'a> From<&'a [Message<'a>]> for Request<'a> {
    fn from(history: &'a [Message<'a>]) -> Self {
        Self(Form::Messages(history))
    }
}

impl<'a> From<&'a Vec<Message<'a>>> for Request<'a> {
    fn from(history: &'a Vec<Message<'a>>) -> Self {
        history.as_slice().into()
    }
}

impl LazyLoader {
    /// Says why a tool is or is not offered in `request`, down to terms and signals.
    /// `id` is any name that [`prefetch`](Self::prefetch) takes.
    ///
    /// # Errors
    /// As for [`prepare`](Self::prepare) or [`step`](Self::step), and if there is no such tool.
    pub fn explain<'a>(
        &self,
        gate: &Gate,
        agent: &Agent,
        request: impl Into<Request<'a>>,
        id: impl AsRef<str>,
    ) -> Result<Explanation> {
        let (mut loader, request) = (self.draft(), request.into());
        match request.0 {
            Form::Body(body) => drop(loader.prepare(gate, agent, body)?),
            Form::Messages(history) => drop(loader.step(gate, agent, history)?),
        }
        loader.preview(gate, request, |Self { options, host_tools, prompt, calls, .. }, conversation| {
            let access = Access::new(gate, agent, calls.ledger.facts())?;
            let planner = Planner { options, host_tools, ledger: &calls.ledger, prompt };
            let holdings = Holdings { spare_tokens: 0, ..planner.holdings(&access, &[], false) };
            access.explain(conversation, &holdings, id.as_ref())
        })
    }

    /// The texts that preparing `request` needs [vectors](Gate::with_vectors) for.
    ///
    /// # Errors
    /// If a body is not of the loader's dialect.
    pub fn texts_to_embed<'a>(&self, gate: &Gate, request: impl Into<Request<'a>>) -> Result<Vec<String>> {
        self.draft().preview(gate, request.into(), |_, conversation| Ok(gate.texts_to_embed(conversation)))
    }

    fn preview<T>(
        mut self,
        gate: &Gate,
        request: Request<'_>,
        look: impl FnOnce(&mut Self, &Conversation<'_>) -> Result<T>,
    ) -> Result<T> {
        let body;
        let (items, link) = match request.0 {
            Form::Body(request) => {
                (body, _) = self.parse(gate, request)?;
                (body.items(), body.link())
            }
            Form::Messages(history) => (history.iter().map(Item::from).collect(), None),
        };
        let conversation = self.follow(&items, link, None).0.conversation(&self.calls.ledger);
        look(&mut self, &conversation)
    }
}
