//! What the check on calls may take a session's model to have seen.

use std::collections::BTreeMap;

use serde_json::Value;

use super::call_tools::CallTool;
use crate::calls::{GateTools, NumberedCall, Route, Shown};
use crate::event::Via;
use crate::event_queue::EventQueue;
use crate::gate::Access;
use crate::loader::host_tools::HostTools;
use crate::loader::options::Options;
use crate::loader::prompt::Prompt;
use crate::loader::shown::ShownInPrompt;
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::render::index::Size;
use crate::wire::{Refusal, Reply, ToolCall};

/// What the session has handed out. It decides whether a call may run, and never what a reply leaves out.
#[derive(Clone, Debug, Default)]
pub(super) struct Given {
    /// The size of the latest index. Before there is one, the client may have kept an earlier session's.
    pub index: Option<Size>,
    /// The revision of each definition that a reply has carried.
    definitions: BTreeMap<ToolId, u64>,
}

impl Given {
    fn has_only_real_tools(&self) -> bool {
        self.index.is_none() && !self.definitions.is_empty()
    }

    pub fn note_definitions(&mut self, registry: &ToolRegistry, tools: &[ToolId]) {
        let revisions = tools.iter().filter_map(|id| Some((id.clone(), registry.get(id)?.revision())));
        self.definitions.extend(revisions);
        if self.definitions.len() > 2 * registry.tools().len() {
            self.definitions.retain(|id, _| registry.get(id).is_some());
        }
    }
}

/// Writes each reply as the loader would in an empty conversation, so that no reply refers to an earlier one.
pub(super) struct ShownInSession<'a> {
    pub options: &'a Options,
    pub given: &'a Given,
}

impl ShownInSession<'_> {
    fn gate_tools(&self, call: &ToolCall) -> GateTools<'_> {
        GateTools { call: CallTool::named(call.name()).map(CallTool::name), ..self.options.gate_tools() }
    }

    fn in_empty_conversation<T>(&self, act: impl FnOnce(&mut ShownInPrompt<'_>) -> T) -> T {
        let (options, host_tools, prompt) = (self.options, &HostTools::default(), &mut Prompt::default());
        act(&mut ShownInPrompt { options, host_tools, prompt, is_stored: false })
    }
}

impl Shown for ShownInSession<'_> {
    fn route(&self, _: &ToolRegistry, call: &ToolCall) -> Route {
        self.gate_tools(call).route(call, |_| false)
    }

    fn via(&self, call: &ToolCall) -> Via {
        self.gate_tools(call).via(call)
    }

    fn withdraw_reply(&mut self, _: u64) {}

    fn search(
        &mut self,
        access: &Access<'_>,
        call: NumberedCall<'_>,
        arguments: &Value,
        events: &mut EventQueue,
    ) -> Result<Reply, String> {
        self.in_empty_conversation(|loader| loader.search(access, call, arguments, events))
    }

    fn has_definition(&self, tool: &Tool, _: u64) -> bool {
        self.given.definitions.get(tool.id()) == Some(&tool.revision())
    }

    fn has_signature(&self, access: &Access<'_>, tool: &Tool) -> bool {
        self.given.index.is_none_or(|size| size == Size::Signatures)
            && !self.given.definitions.contains_key(tool.id())
            && access.may_call_from_signature(tool)
    }

    fn is_shadow(&self) -> bool {
        false
    }

    fn objection(&self, _: &Access<'_>, tool: &Tool) -> Option<Refusal> {
        Some(if self.given.definitions.contains_key(tool.id()) {
            Refusal::Changed
        } else {
            Refusal::NotLoaded
        })
    }

    fn offer_definition(&mut self, call: NumberedCall<'_>, tool: &Tool) -> String {
        self.in_empty_conversation(|loader| loader.offer_definition(call, tool))
    }

    fn load_later(&mut self, _: &Tool) {}

    fn tell_later(&mut self, _: NumberedCall<'_>, _: &str) {}

    fn other_spelling(&self, registry: &ToolRegistry, name: &str) -> Option<usize> {
        self.in_empty_conversation(|loader| loader.other_spelling(registry, name))
    }

    fn once_known(&self, _: &str) -> Option<ToolId> {
        None
    }

    fn refuse_unknown(&self, access: &Access<'_>, name: &str) -> String {
        // A client that was given only the real tools has no search to turn to.
        let options = &Options { search: !self.given.has_only_real_tools(), ..self.options.clone() };
        ShownInSession { options, given: self.given }
            .in_empty_conversation(|loader| loader.refuse_unknown(access, name))
    }
}
