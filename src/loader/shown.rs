//! What the check on calls reads from the prompt, and adds to it.

use serde_json::Value;

use super::Phrase;
use super::host_tools::HostTools;
use super::options::Options;
use super::prompt::{Loaded, Prompt, Proof};
use super::search::{self, Search, SearchQuery};
use crate::calls::{NumberedCall, Route, Shown};
use crate::event::Via;
use crate::event_queue::EventQueue;
use crate::gate::{Access, Reason};
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::wire::{Placement, Refusal, Reply, ToolCall};

pub(crate) struct ShownInPrompt<'a> {
    pub options: &'a Options,
    pub host_tools: &'a HostTools,
    pub prompt: &'a mut Prompt,
    /// The provider stores the history.
    pub is_stored: bool,
}

impl Shown for ShownInPrompt<'_> {
    fn route(&self, registry: &ToolRegistry, call: &ToolCall) -> Route {
        self.host_tools.route(self.options, registry, call)
    }

    fn via(&self, call: &ToolCall) -> Via {
        self.options.gate_tools().via(call)
    }

    fn withdraw_reply(&mut self, number: u64) {
        self.prompt.offers.withdraw(number);
    }

    fn search(
        &mut self,
        access: &Access<'_>,
        call: NumberedCall<'_>,
        arguments: &Value,
        events: &mut EventQueue,
    ) -> Result<Reply, String> {
        let query = SearchQuery::parse(arguments)?;
        let room = self.prompt.room_in_tools(self.options, self.host_tools);
        let mut search = Search {
            options: self.options,
            host_tools: self.host_tools,
            prompt: self.prompt,
            is_stored: self.is_stored,
            room,
        };
        Ok(search.answer(access, call, &query, events))
    }

    fn has_definition(&self, tool: &Tool, number: u64) -> bool {
        self.prompt.is_loaded(self.options, tool, number)
    }

    fn has_signature(&self, access: &Access<'_>, tool: &Tool) -> bool {
        self.prompt.relies_on_signature(access, tool)
    }

    fn is_shadow(&self) -> bool {
        self.options.shadow
    }

    fn objection(&self, access: &Access<'_>, tool: &Tool) -> Option<Refusal> {
        if self.options.shadow {
            return None;
        }
        let may_run_unread = if self.options.uses_signatures() {
            access.may_call_from_signature(tool)
        } else {
            !access.is_marked_read_first(tool)
        };
        if self.prompt.is_outdated(tool) {
            Some(Refusal::Changed)
        } else {
            (!(self.options.run_unloaded && may_run_unread)).then_some(Refusal::NotLoaded)
        }
    }

    fn offer_definition(&mut self, call: NumberedCall<'_>, tool: &Tool) -> String {
        let definition = self.options.definition_text(tool);
        let placement = self.prompt.placement(self.options, tool);
        let advice = match placement {
            Placement::Reference => {
                self.options.wording.list(Phrase::Suggested, [tool.wire_name()]).unwrap_or_default()
            }
            _ => "Read its definition and call it again.".into(),
        };
        let proof = (placement == Placement::Text).then(|| Proof::of(&definition));
        self.prompt.offers.add(
            call,
            vec![Loaded { proof, ..self.options.record(tool, Reason::Called) }],
            Vec::new(),
        );
        format!("{advice}\n{}", self.prompt.framed(self.options, vec![definition]))
    }

    fn load_later(&mut self, tool: &Tool) {
        self.prompt.enqueue(tool.id(), Reason::Called);
    }

    fn tell_later(&mut self, call: NumberedCall<'_>, text: &str) {
        self.prompt.offers.add(call, Vec::new(), vec![text.to_owned()]);
    }

    /// A TypeScript stub spells a wire name's `-` as `$`, which no wire name has.
    fn other_spelling(&self, registry: &ToolRegistry, name: &str) -> Option<usize> {
        self.options.scripts.and_then(|_| registry.wire_position(&name.replace('$', "-")))
    }

    fn once_known(&self, name: &str) -> Option<ToolId> {
        self.prompt.once_known(name)
    }

    fn refuse_unknown(&self, access: &Access<'_>, name: &str) -> String {
        let wording = &self.options.wording;
        let searches = self.prompt.has_search(self.options) && self.options.answers_searches();
        let advice = searches.then(|| format!(" Use {} to find the one that you need.", wording.search_name));
        format!("{} Nothing ran.{}", search::unknown_tool(wording, access, name), advice.unwrap_or_default())
    }
}
