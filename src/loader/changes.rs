//! What a host can tell the loader about its conversation: compactions, branches, a new provider, sub-agents, labels and usage.

use super::LazyLoader;
use super::prompt::narrow;
use crate::calls::{Announcement, Calls};
use crate::error::Result;
use crate::wire::{Delivery, Dialect, TokenUsage};

impl LazyLoader {
    /// Says that the next request's history is a summary or a shortened form of the last one. Successes then keep
    /// counting although their results are gone. Unused tools are dropped, and the others are delivered again.
    ///
    /// They count for as long as each request starts with all of the next one. Without this call, a success counts only
    /// while the history holds its call and its result unchanged. If you have dropped the last response,
    /// [say so](Self::announce_response) too, or its successes count as summarised.
    pub fn announce_compaction(&mut self) {
        self.announce(Announcement::Compaction);
    }

    /// Says that the next request's history is the last one's with messages rewritten in place, as when you clear old
    /// results, redact arguments or strip an editor's context. Successes keep counting, and tools stay loaded.
    ///
    /// It has no effect if the user's words or the number of results differ, since the history is then another branch.
    pub fn announce_rewrite(&mut self) {
        self.announce(Announcement::Rewrite);
    }

    /// Says that the next request's history is another branch of the conversation, however much it looks like the last
    /// one. Only the successes whose calls and results it holds count in it.
    pub fn announce_branch(&mut self) {
        self.announce(Announcement::Branch);
    }

    fn announce(&mut self, announcement: Announcement) {
        let history = &mut self.edit().history;
        history.announcement = history.announcement.max(announcement);
    }

    /// Says that the calls which are checked from now on come from a new response to the same request, and that the
    /// earlier response is dropped. Call it when you regenerate: where a server repeats ids, a new call otherwise looks
    /// like one that has already run or was denied. [`receive`](Self::receive) does this for you.
    pub fn announce_response(&mut self) {
        self.edit().calls.start_response();
        self.calls.ledger.received.clear();
    }

    /// Says that the last `count` messages of the next request are reminders or editor context, which you will not
    /// store. Entries and cache markers go before them, and they are not read as the user's request.
    ///
    /// Only plain text after the user's own message or the last results can be one. The loader notices such messages
    /// itself: at once if they are wrapped in tags, and otherwise from the second request on.
    pub fn announce_reminders(&mut self, count: usize) {
        self.edit().history.reminders.announced = narrow(count);
    }

    /// Moves the conversation to another dialect or delivery. Call it after the last response's calls are answered,
    /// and give the next request its history in the new dialect.
    ///
    /// Successes keep counting if the translation has all of the user's words and all results. If you also shorten
    /// the history, [announce that](Self::announce_compaction).
    ///
    /// The ledger stays, and the tools in use are delivered again. `allowed_callers` are the old provider's, so a
    /// change of dialect drops them.
    ///
    /// # Errors
    /// If the dialect lacks the delivery, or an option conflicts with it. The loader is then unchanged.
    pub fn switch_to(&mut self, dialect: impl Into<Option<Dialect>>, delivery: Delivery) -> Result<()> {
        let options = self.options.switched(dialect.into(), delivery)?;
        if options.dialect != self.options.dialect {
            self.announce(Announcement::Rewrite);
            self.calls.ledger.forget_texts();
            self.prompt.deferred.clear();
        }
        self.prompt.has_switched |=
            (options.dialect, delivery) != (self.options.dialect, self.options.delivery);
        self.edit().options = options;
        Ok(())
    }

    /// Puts a label on every later event, such as the conversation, the tenant or the model. It replaces a label of
    /// the same name. Saves and forks keep it. The audit's bill chooses its prices by the label `model`.
    ///
    /// # Errors
    /// If the name or the value is [too long](crate::limits::NAME_BYTES), or there are
    /// [too many](crate::limits::LABELS) labels.
    pub fn set_label(&mut self, name: impl Into<String>, value: impl Into<String>) -> Result<()> {
        self.edit().events.set_label(name.into(), value.into())
    }

    /// Emits a [`UsageEvent`](crate::event::UsageEvent) with the tokens that [`Dialect::usage`] read from the response
    /// to the last request, before you prepare the next one. [`receive`](Self::receive) does this for you.
    pub fn record_usage(&mut self, usage: TokenUsage) {
        self.edit().events.record_usage(usage);
    }

    /// A loader for a sub-agent that continues this history. It has none of the parent's pending calls,
    /// remembered approvals or events. Its calls count at once towards the quotas of the parent and of other forks.
    ///
    /// ```
    /// # let loader = tool_attention::LazyLoader::new(None);
    /// let reader = loader.fork().limit_scopes(["read"]);
    /// ```
    #[must_use]
    pub fn fork(&self) -> Self {
        let calls = Calls { ledger: self.calls.ledger.fork(self.revision, true), ..Calls::default() };
        let mut fork = Self { calls, ..self.draft() };
        fork.events.dropped = 0;
        fork
    }

    /// As [`fork`](Self::fork), for a sub-agent that starts a history of its own. Nothing is loaded in it, and the
    /// parent's calls satisfy neither a precondition nor its negation.
    #[must_use]
    pub fn fork_fresh(&self) -> Self {
        let mut fork = Self::with(self.options.clone());
        fork.calls.ledger = self.calls.ledger.fork(self.revision, false);
        fork.events.labels.clone_from(&self.events.labels);
        fork.host_tools.aliases = self.host_tools.aliases.clone();
        fork
    }

    /// Counts the calls of a fork that no longer shares its counts, because it or this loader was saved and restored.
    /// They restrict, and satisfy no precondition here. No call is counted twice, however often you absorb a fork.
    pub fn absorb(&mut self, fork: &Self) {
        self.edit().calls.absorb(&fork.calls);
    }

    /// Lets only these of the agent's scopes count from now on, in this loader and its forks. A later limit can only
    /// narrow an earlier one. Tools that require no scope stay usable; a narrower role takes those away.
    #[must_use]
    pub fn limit_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit().calls.ledger.limit_scopes(scopes.into_iter().map(Into::into).collect());
        self
    }
}
