//! What the model has been shown, as the check on calls and a search need to know it.

use std::collections::BTreeMap;

use super::Phrase;
use super::host_tools::HostTools;
use super::options::Options;
use super::prompt::{Loaded, Prompt, Proof};
use crate::calls::NumberedCall;
use crate::gate::{Access, Reason};
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::render::index::Size;
use crate::wire::{Placement, Refusal};

pub(super) struct Shown<'a> {
    pub options: &'a Options,
    pub host_tools: &'a HostTools,
    pub prompt: &'a mut Prompt,
    /// The provider stores the history.
    pub is_stored: bool,
    /// What a session has handed out. Its prompt has no entries, so that no reply refers to an earlier one.
    pub given: Option<&'a Given>,
}

/// What the model had of a tool when it made a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readiness {
    Definition,
    /// Only the signature, from which the tool may be called.
    Signature,
    /// Neither. The refusal is `None` if the call may run all the same.
    Lacking(Option<Refusal>),
}

impl Shown<'_> {
    /// `number` is the call's in the ledger.
    pub fn readiness(&self, access: &Access<'_>, position: usize, number: u64) -> Readiness {
        let (Self { options, prompt, .. }, tool) = (self, &access.tools()[position]);
        let must_be_read = access.must_be_read_first(position);
        // The model wrote this call before it could read the reply to a search in the same response.
        let read_before = if must_be_read { 0 } else { number };
        if let Some(given) = self.given {
            given.readiness(access, tool)
        } else if prompt.relies_on_signature(access, tool) {
            Readiness::Signature
        } else if prompt.is_loaded(options, tool, read_before) {
            Readiness::Definition
        } else if options.shadow {
            Readiness::Lacking(None)
        } else if prompt.is_outdated(tool) {
            Readiness::Lacking(Some(Refusal::Changed))
        } else {
            let may_run_unread =
                if options.uses_signatures() { access.may_call_from_signature(tool) } else { !must_be_read };
            Readiness::Lacking((!(options.run_unloaded && may_run_unread)).then_some(Refusal::NotLoaded))
        }
    }

    /// Whether the model has a search tool that the gate answers.
    pub fn can_search(&self) -> bool {
        let has_only_real_tools = |given: &Given| given.index.is_none() && !given.definitions.is_empty();
        self.prompt.has_search(self.options)
            && self.options.answers_searches()
            && !self.given.is_some_and(has_only_real_tools)
    }

    /// The words that give the model a definition in a refusal.
    pub fn offer_definition(&mut self, call: NumberedCall<'_>, tool: &Tool) -> String {
        let definition = self.options.definition_text(tool);
        let placement = self.prompt.placement(self.options, tool);
        let advice = match placement {
            Placement::Reference => {
                format!("{} {}", self.options.wording.say(Phrase::Suggested), tool.wire_name())
            }
            _ => "Read its definition and call it again.".into(),
        };
        let proof = (placement == Placement::Text).then(|| Proof::of(&definition));
        let loaded = Loaded { proof, ..Loaded::delivered(self.options, tool, Reason::Called) };
        self.prompt.offers.add(call, vec![loaded], Vec::new());
        format!("{advice}\n{}", self.prompt.framed(self.options, vec![definition]))
    }
}

/// What a session has handed out. It decides whether a call may run, and never what a reply leaves out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    /// The size of the latest index. Before there is one, the client may have kept an earlier session's.
    pub index: Option<Size>,
    /// The revision of each definition that a reply has carried.
    definitions: BTreeMap<ToolId, u64>,
}

impl Given {
    pub fn note_definitions(&mut self, registry: &ToolRegistry, tools: &[ToolId]) {
        let revisions = tools.iter().filter_map(|id| Some((id.clone(), registry.get(id)?.revision())));
        self.definitions.extend(revisions);
        if self.definitions.len() > 2 * registry.tools().len() {
            self.definitions.retain(|id, _| registry.get(id).is_some());
        }
    }

    fn readiness(&self, access: &Access<'_>, tool: &Tool) -> Readiness {
        let has_signatures = self.index.is_none_or(|size| size == Size::Signatures);
        match self.definitions.get(tool.id()) {
            Some(&revision) if revision == tool.revision() => Readiness::Definition,
            Some(_) => Readiness::Lacking(Some(Refusal::Changed)),
            None if has_signatures && access.may_call_from_signature(tool) => Readiness::Signature,
            None => Readiness::Lacking(Some(Refusal::NotLoaded)),
        }
    }
}
