//! What the check needs to know of the prompt.

use serde_json::Value;

use super::Route;
use crate::event::Via;
use crate::event_queue::EventQueue;
use crate::gate::Access;
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::wire::{Refusal, Reply, ToolCall};

/// A call with its number in the ledger.
#[derive(Clone, Copy)]
pub(crate) struct NumberedCall<'a> {
    pub call: &'a ToolCall,
    pub number: u64,
    /// This response has not been checked for the call before.
    pub is_new: bool,
}

/// What the model has been shown, as far as the check needs to know.
pub(crate) trait Shown {
    fn route(&self, registry: &ToolRegistry, call: &ToolCall) -> Route;

    fn via(&self, call: &ToolCall) -> Via;

    /// Forgets what an earlier verdict on the call with this number would have loaded.
    fn withdraw_reply(&mut self, number: u64);

    /// Answers a search, or fails with what the model should change.
    fn search(
        &mut self,
        access: &Access<'_>,
        call: NumberedCall<'_>,
        arguments: &Value,
        events: &mut EventQueue,
    ) -> Result<Reply, String>;

    /// Whether the model had the tool's current definition when it made the call with this number.
    fn has_definition(&self, tool: &Tool, number: u64) -> bool;

    /// Whether the model has read only the tool's signature, and may call from it.
    fn has_signature(&self, access: &Access<'_>, tool: &Tool) -> bool;

    /// Whether every definition was really sent, so that the rest says only what the gate would have shown.
    fn is_shadow(&self) -> bool;

    /// Why a call of a tool whose definition the model lacks must not run, unless it may.
    fn objection(&self, access: &Access<'_>, tool: &Tool) -> Option<Refusal>;

    /// The words that give the model a definition in a refusal.
    fn offer_definition(&mut self, call: NumberedCall<'_>, tool: &Tool) -> String;

    /// Notes that the model has called a tool without its definition, and should get it.
    fn load_later(&mut self, tool: &Tool);

    /// Notes a refusal's text, for a call whose reply has no room for text.
    fn tell_later(&mut self, call: NumberedCall<'_>, text: &str);

    /// The tool that the model knows as `name`, by its position, if the name is not the wire name or the id.
    fn other_spelling(&self, registry: &ToolRegistry, name: &str) -> Option<usize>;

    /// The id behind a name that the model was once given.
    fn once_known(&self, name: &str) -> Option<ToolId>;

    /// The refusal of a name. It is the same whether the tool does not exist or is out of scope.
    fn refuse_unknown(&self, access: &Access<'_>, name: &str) -> String;
}
