//! A loader's options, which are saved with it.

use std::collections::BTreeSet;

use super::prompt::wording::SCRIPT_TOOL;
use super::{Phrase, Recording};
use crate::calls::GateTools;
use crate::error::{Error, ErrorKind, Result};
use crate::registry::{Tool, is_wire_name};
use crate::results::{LongResults, READ_TOOL};
pub(super) use crate::saved::v3::Options;
use crate::saved::v3::Wording;
use crate::wire::{
    Caching, Capabilities, Declaration, Delivery, Dialect, Joining, Placement, Purpose, SearchTool,
};

/// Below this, the gate's own tools would leave a model no room.
const LEAST_CONTEXT_TOKENS: u32 = 2_048;

impl Options {
    pub fn new(dialect: Option<Dialect>) -> Self {
        Self {
            dialect,
            delivery: Delivery::Proxy,
            wording: Wording::default(),
            host_tools: BTreeSet::new(),
            search: true,
            string_arguments: false,
            joining: Joining::ByModel,
            signatures: true,
            index_outside_tools: None,
            run_unloaded: false,
            caching: Caching::ByModel,
            shadow: false,
            loaded_token_cap: 30_000,
            utilisation_floor: 0.3,
            scripts: None,
            allowed_callers: Vec::new(),
            recording: Recording::Off,
            long_results: Some(LongResults::new().0),
            context_tokens: None,
            narrower_call_tools: &[],
        }
    }

    /// What the dialect and the delivery can do. A pair that does not exist never passes [`validate`](Self::validate).
    pub fn can(&self) -> Capabilities {
        Capabilities::of(self.dialect, self.delivery).unwrap_or(Capabilities::PLAIN)
    }

    /// Whether a tool can be called from its signature. That takes `call_tool`, and without search every tool is declared.
    pub fn uses_signatures(&self) -> bool {
        self.signatures && self.search && self.delivers_text()
    }

    /// Whether searches come to us, and not to the provider or to nobody.
    pub fn answers_searches(&self) -> bool {
        self.search && !self.shadow && self.can().search_tool != SearchTool::Provider
    }

    /// Servers of OpenAI's dialects may limit a description to 1,024 characters, which no index of signatures fits.
    pub fn puts_index_outside_tools(&self) -> bool {
        let is_openai = self.can().limits_descriptions;
        self.index_outside_tools.unwrap_or(self.uses_signatures() && is_openai)
    }

    /// The most that the index may take of a small context, and that one request may load ahead.
    pub fn index_share(&self) -> usize {
        self.context_tokens.map_or(usize::MAX, |tokens| tokens as usize / 10)
    }

    /// The most that the loaded tools may take of a small context.
    pub fn tools_share(&self) -> usize {
        self.index_share().saturating_mul(2)
    }

    /// Whether tools leave `tools` again to make room for others. Only a delivery that changes `tools` anyway can do that.
    pub fn evicts(&self) -> bool {
        self.context_tokens.is_some() && self.delivery == Delivery::Append && self.answers_searches()
    }

    pub fn shortens_results(&self) -> bool {
        self.long_results.is_some() && !self.shadow
    }

    pub fn gate_tools(&self) -> GateTools<'_> {
        GateTools {
            search: self.answers_searches().then_some(&self.wording.search_name),
            call: self.delivers_text().then_some(&self.wording.call_name),
            narrower_calls: self.narrower_call_tools,
            read: self.shortens_results().then_some(READ_TOOL),
        }
    }

    pub fn declaration(&self, tool: &Tool, purpose: Purpose) -> Declaration {
        let declared = match self.context_tokens {
            Some(_) => Declaration::for_local_server(tool),
            None => Declaration::of(tool, self.dialect, &self.allowed_callers),
        };
        Declaration { purpose, ..declared }
    }

    /// The tool as text: its stub where there are scripts, else one line.
    pub fn definition_text(&self, tool: &Tool) -> String {
        self.scripts.map_or_else(|| tool.compact_definition().to_owned(), |language| language.stub(tool))
    }

    /// Whether definitions reach the model as text, to be called through `call_tool`, and not as declarations.
    pub fn delivers_text(&self) -> bool {
        self.can().placement == Placement::Text
    }

    /// The stubs for tools that the provider's own declarations deliver.
    pub fn stubs(&self, tools: &[&Tool]) -> Vec<String> {
        let Some(language) = self.scripts.filter(|_| !tools.is_empty()) else { return Vec::new() };
        [self.wording.say(Phrase::StubHeading)]
            .into_iter()
            .chain(tools.iter().map(|tool| language.stub(tool)))
            .collect()
    }

    /// These options in another dialect or delivery, without those that only the old one has.
    pub fn switched(&self, dialect: Option<Dialect>, delivery: Delivery) -> Result<Self> {
        let mut options = Self { dialect, delivery, ..self.clone() };
        let can = options.can();
        options.allowed_callers.retain(|_| can.has_allowed_callers && dialect == self.dialect);
        options.validate().map(|()| options)
    }

    pub fn validate(&self) -> Result<()> {
        self.find_conflict().map_err(|cause| Error::new(ErrorKind::Configuration, cause))
    }

    fn find_conflict(&self) -> Result<(), String> {
        let Self { dialect, delivery, .. } = *self;
        let dialect_name =
            dialect.map_or("a loader without a dialect".into(), |dialect| format!("the {dialect} dialect"));
        let can = Capabilities::of(dialect, delivery).ok_or_else(|| {
            format!("{dialect_name} has no {delivery} delivery; proxy and append work everywhere")
        })?;
        if !self.allowed_callers.is_empty() && !can.has_allowed_callers {
            return Err(format!("{dialect_name} has no `allowed_callers`"));
        }
        if self.joining == Joining::Always && dialect.is_none() {
            return Err(format!("{dialect_name} has no `join_entries`"));
        }
        if !can.loads_ahead && (!self.search || self.shadow) {
            return Err(format!(
                "{delivery} delivery reveals tools only by search, which is off or shadowed"
            ));
        }
        if can.search_tool == SearchTool::Provider && self.scripts.is_some() {
            return Err("the provider's search cannot deliver stubs, so scripts need another delivery".into());
        }
        let names = [self.wording.search_name.as_str(), &self.wording.call_name];
        if let Some(name) =
            names.into_iter().find(|name| !is_wire_name(name) || name.contains("__") || *name == SCRIPT_TOOL)
        {
            return Err(format!(
                "`{name}` cannot name a tool of the gate's: use up to 64 letters, digits, `-` and single `_`, but not `{SCRIPT_TOOL}`"
            ));
        }
        if let Some(tokens) = self.context_tokens.filter(|tokens| *tokens < LEAST_CONTEXT_TOKENS) {
            return Err(format!(
                "a context of {tokens} tokens is too small; the least is {LEAST_CONTEXT_TOKENS}"
            ));
        }
        if let Some(long_results) = &self.long_results {
            long_results.validate()?;
            if names.contains(&READ_TOOL) {
                return Err(format!("`{READ_TOOL}` already names the tool that reads long results"));
            }
        }
        if self.wording.search_name == self.wording.call_name {
            return Err("the search tool and the call tool need different names".into());
        }
        if let Some(name) = names.into_iter().find(|name| self.search && self.host_tools.contains(*name)) {
            return Err(format!(
                "`{name}` is both the host's tool and the gate's; rename one, the gate's with `tool_names`"
            ));
        }
        if !(0.0..=1.0).contains(&self.utilisation_floor) {
            return Err(format!(
                "the utilisation floor is {}, but must lie in 0..=1",
                self.utilisation_floor
            ));
        }
        Ok(())
    }
}
