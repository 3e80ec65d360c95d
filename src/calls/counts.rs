//! The counts and totals of a conversation's calls, which a loader shares with its forks.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::{Counts, Record};
use crate::event::Outcome;
use crate::gate::call_rules::{Tallies, Tally};
use crate::registry::ToolId;
use crate::wire::Digest;

impl Counts {
    /// Adds a call that was let through to a share, or takes the call off again.
    pub fn count(&mut self, share: Digest, tool: &ToolId, record: &Record, adds: bool) {
        for tallies in [&mut self.total, Arc::make_mut(self.shares.entry(share).or_default())] {
            let tally = tallies.entry(tool.clone()).or_default();
            tally.count(&record.amounts, record.outcome == Some(Outcome::Failed), adds);
        }
    }

    /// Adds what another loader knows of a share, beyond what is counted here.
    pub fn merge(&mut self, share: Digest, theirs: &Tallies) {
        let ours = Arc::make_mut(self.shares.entry(share).or_default());
        for (tool, now) in theirs {
            let known: &mut Tally = ours.entry(tool.clone()).or_default();
            let before = known.clone();
            known.add_growth(&before, now);
            self.total.entry(tool.clone()).or_default().add_growth(&before, now);
        }
    }
}

/// What a loader and its forks have in common while they live in one process.
#[derive(Debug)]
pub(super) struct Shared {
    pub counts: Counts,
    forks: u64,
}

impl Shared {
    fn new(counts: &Counts) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { counts: counts.clone(), forks: 0 }))
    }
}

/// A loader's place among its forks.
#[derive(Debug, Default)]
pub(crate) struct Family {
    /// Tells a fork from its parent and its siblings. `None` for a loader that is no fork.
    pub fork: Option<Digest>,
    /// The loader's own entry in [`Counts::shares`]. It is named after the loader's first call.
    pub share: Option<Digest>,
    /// The calls up to this number are the parent's, which counts them itself.
    pub inherited_calls: u64,
    /// Set by the first fork. A save does not keep it.
    pub shared: Membership,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Membership(OnceLock<Arc<Mutex<Shared>>>);

impl Membership {
    /// The counts are only ever replaced or added to, so they are sound even after a panic in a host's callback.
    pub(super) fn lock(&self) -> Option<MutexGuard<'_, Shared>> {
        Some(crate::lock(self.0.get()?))
    }
}

impl Family {
    /// The place of a new fork. The same save always gives its forks the same names, and so their calls the same tickets.
    pub(super) fn child(&self, counts: &Counts, revision: u64, inherited_calls: u64) -> Self {
        let shared = self.shared.0.get_or_init(|| Shared::new(counts));
        let mut shared = crate::lock(shared);
        shared.forks += 1;
        let name = self.fork.unwrap_or_default().then(Digest(revision)).then(Digest(shared.forks));
        Self { fork: Some(name), share: None, inherited_calls, shared: self.shared.clone() }
    }
}

/// A copy of a fork is one more fork. A copy of any other loader is a conversation of its own.
impl Clone for Family {
    fn clone(&self) -> Self {
        let shared = match self.shared.lock() {
            Some(shared) if self.fork.is_none() => Membership(Shared::new(&shared.counts).into()),
            _ => self.shared.clone(),
        };
        Self { shared, ..*self }
    }
}
