//! The tools that a client is offered: the real ones, or an index with a few tools to search and call.

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use tool_attention::{Session, Tool};

use crate::catalogue::Catalogue;
use crate::clients::Client;

/// Below this, an index saves too little to be worth the loss of the client's permission for each tool.
const SMALL_CATALOGUE_TOKENS: usize = 3_000;
/// A client puts its own prefix before a name, and providers take 64 bytes in all.
const LONGEST_NAME_BYTES: usize = 50;
const NEEDS_PERSON: &str = "anthropic/requiresUserInteraction";
const RESULT_LIMIT: &str = "anthropic/maxResultSizeChars";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Style {
    /// Each tool as itself, named SERVER__TOOL.
    Real,
    /// An index of signatures, with tools to search and to call.
    Index,
}

impl Style {
    pub fn suiting(client: Option<Client>, catalogue: &Catalogue) -> Self {
        let tools = catalogue.gate.registry().tools();
        let is_small = tools.iter().map(Tool::tokens).sum::<usize>() <= SMALL_CATALOGUE_TOKENS
            && tools.iter().all(|tool| tool.wire_name().len() <= LONGEST_NAME_BYTES);
        if is_small || client.is_some_and(Client::has_search) { Self::Real } else { Self::Index }
    }

    pub fn tools(self, session: &mut Session, catalogue: &Catalogue) -> Result<Vec<Value>> {
        let Catalogue { gate, agent, .. } = catalogue;
        if self == Self::Real {
            return Ok(session.real_tools(gate, agent, |_| true)?);
        }
        // A client with a search of its own would otherwise hide the index behind it.
        let mut meta = json!({"anthropic/alwaysLoad": true});
        if let Some(longest) = gate.registry().tools().iter().filter_map(result_limit).max() {
            meta[RESULT_LIMIT] = longest.into();
        }
        let mut tools = session.tools(gate, agent)?;
        tools.iter_mut().for_each(|tool| tool["_meta"] = meta.clone());
        tools.extend(session.real_tools(gate, agent, needs_own_name)?);
        Ok(tools)
    }
}

/// Whether the client must see which tool is called, since it asks a person each time.
pub fn needs_own_name(tool: &Tool) -> bool {
    tool.definition()["_meta"][NEEDS_PERSON] == true
}

/// The characters up to which the tool's server asks for results to be passed on whole.
pub fn result_limit(tool: &Tool) -> Option<u64> {
    tool.definition()["_meta"][RESULT_LIMIT].as_u64()
}
