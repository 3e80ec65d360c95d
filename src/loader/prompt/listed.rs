//! The tools that the model may know of, and the index of them.

use std::collections::BTreeMap;

use crate::gate::Access;
use crate::loader::options::Options;
use crate::registry::{Brief, Tool, ToolId};
use crate::render::index::{self, Budget, Index, Size};
use crate::wire::Digest;

/// More tools than this cost a model accuracy, however few their tokens.
const WHOLE_CATALOGUE_TOOLS: usize = 32;

/// The tools that the model may know of.
pub(crate) struct Listed<'a> {
    pub tools: Vec<&'a Tool>,
    positions: Vec<usize>,
    briefs: Vec<Brief>,
    pub tokens: usize,
    /// Few enough to send whole.
    pub small: bool,
}

impl<'a> Listed<'a> {
    pub fn new(options: &Options, access: &Access<'a>) -> Self {
        let (positions, tools): (Vec<_>, Vec<_>) =
            (0..).zip(access.tools()).filter(|(tool, _)| access.lists(*tool)).unzip();
        let briefs: Vec<_> = positions.iter().map(|&tool| access.gate.registry().briefs()[tool]).collect();
        let tokens = briefs.iter().map(|brief| brief.tokens).sum();
        let small = tools.len() <= WHOLE_CATALOGUE_TOOLS
            && tokens < access.gate.settings.whole_catalogue_budget.min(options.tools_share());
        Self { tools, positions, briefs, tokens, small }
    }

    /// Each server that has any of the tools, with those and a digest of their names.
    pub fn by_server(&self) -> impl Iterator<Item = (&'a str, (&[&'a Tool], Digest))> {
        let mut rest = self.tools.as_slice();
        self.briefs.chunk_by(|a, b| a.server == b.server).filter_map(move |briefs| {
            let tools = rest.split_off(..briefs.len())?;
            let digest =
                briefs.iter().fold(Digest::default(), |digest, brief| digest.then(Digest(brief.name_hash)));
            Some((tools.first()?.id().server(), (tools, digest)))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &'a Tool)> {
        self.positions.iter().copied().zip(self.tools.iter().copied())
    }
}

/// An index of `tools` that has signatures if they fit, and the record of those that it has.
pub(super) fn index(
    options: &Options,
    access: &Access<'_>,
    tools: &[&Tool],
    budget: Budget,
) -> (Index, BTreeMap<ToolId, Digest>) {
    let is_callable = |tool: &Tool| options.uses_signatures() && access.may_call_from_signature(tool);
    let index = index::write(access.gate.registry(), tools, is_callable, budget);
    let shown = tools.iter().filter(|tool| index.size == Size::Signatures && is_callable(tool));
    let signatures = shown.map(|tool| (tool.id().clone(), Digest(tool.signature().digest))).collect();
    (index, signatures)
}
