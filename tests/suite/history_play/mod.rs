//! Random hosts that do to their histories all that real ones do, and a judge that knows what really happened.
//!
//! `HISTORY_PLAY_CONVERSATIONS` sets how many are played, and `HISTORY_PLAY_SEED` the seed of the first.
//! `HISTORY_PLAY_WITHOUT` lists habits to leave out, to narrow a failure down.
//! A new kind of rule needs a tool in `policy`, and a new thing that hosts do needs a [`Habit`].

mod batches;
mod checks;
mod edits;
mod host;
mod judge;
mod policy;
mod responses;
mod transcript;

use std::collections::BTreeMap;
use std::fmt::Debug;

use host::Host;
use judge::Finding;
use policy::Decision;

type Result<T> = std::result::Result<T, tool_attention::Error>;

const QUICK_SHARE: u64 = 150;

macro_rules! habits {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Something that some hosts, or their models, do.
        #[derive(Clone, Copy, Debug, PartialEq)]
        enum Habit { $($(#[$doc])* $name,)* }

        impl Habit {
            const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];
        }
    };
}

habits! {
    Regenerate,
    /// The user rewrites a message, and all after it goes.
    Edit,
    EditInPlace,
    SwitchBranch,
    /// To a branch that this loader was never shown.
    SwitchToUnseenBranch,
    /// That branch has calls, which another loader checked.
    UnseenCalls,
    Summarise,
    /// The summary is wrapped in tags, as a reminder is.
    TagSummary,
    DropOldTurns,
    /// Each request has only the latest turns of a history that the host keeps whole.
    Window,
    /// Without a trace in the history, so the host announces it.
    ProviderTruncates,
    ProviderCompacts,
    DropBeforeBlock,
    ClearResults,
    RedactArguments,
    /// The latest user message has the editor's state, which is gone once the user speaks again.
    EditorContext,
    SwitchDialect,
    StoreHistory,
    Remind,
    AnnounceBranch,
    AnnounceCompaction,
    AnnounceRewrite,
    AnnounceReminders,
    /// Its calls have run, and the next request has neither them nor their results.
    DropResponse,
    /// Its calls have run, and another response is fetched with no new request prepared.
    ReplaceResponse,
    /// The user speaks before the results are in the history.
    Interrupt,
    CutOff,
    /// A result reads the same whether or not the call succeeded.
    HideOutcome,
    HostTools,
    /// The model also calls the tools that call rules govern.
    RuledCalls,
    /// The host checks a call, or receives a response, a second time.
    Repeat,
    LeaveUnfinished,
    RecordLate,
    /// The host refuses a call that the gate let through.
    Withdraw,
    RevokeApprovals,
    Save,
    /// The loader is lost, and a new one gets the history.
    NewLoader,
    /// The conversation goes on in a fork.
    Fork,
    ForkFresh,
    /// Forks make calls beside their parent.
    Delegate,
}

/// How often each thing came up, to show that the play reaches it.
#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn count(&mut self, what: impl Debug) {
        *self.0.entry(format!("{what:?}")).or_default() += 1;
    }

    fn of(&self, what: impl Debug) -> usize {
        self.0.get(&format!("{what:?}")).copied().unwrap_or(0)
    }
}

#[test]
fn no_history_lets_a_forbidden_call_run_or_loses_a_success_that_is_promised() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) =
        (setting("HISTORY_PLAY_SEED", 0), setting("HISTORY_PLAY_CONVERSATIONS", QUICK_SHARE));
    let without = std::env::var("HISTORY_PLAY_WITHOUT").unwrap_or_default();
    let is_played = |habit: &Habit| !without.split(',').any(|name| name == format!("{habit:?}"));
    let habits: Vec<_> = Habit::ALL.into_iter().filter(is_played).collect();

    let (gates, mut tally) = (policy::gates(), Tally::default());
    // For each kind of failure, after how many events it came, and with which seed.
    let mut failures: BTreeMap<String, Vec<(usize, u64)>> = BTreeMap::new();
    for seed in first..first + count {
        for (failure, events) in Host::new(seed, &habits, &gates, &mut tally).play(false).failures {
            failures.entry(failure).or_default().push((events, seed));
        }
    }
    println!("{:#?}", tally.0);
    for (failure, cases) in &mut failures {
        cases.sort_unstable();
        let seeds: Vec<_> = cases.iter().take(12).map(|(_, seed)| seed).collect();
        println!("\n== {failure}, in {} conversations. The shortest have the seeds {seeds:?}", cases.len());
        for &(events, seed) in cases.iter().take(3) {
            let trace = Host::new(seed, &habits, &gates, &mut Tally::default()).play(true).trace;
            println!("-- seed {seed}: {}", trace[..events].join("\n"));
        }
    }
    assert!(failures.is_empty(), "{:?}", failures.keys());

    if count >= QUICK_SHARE && without.is_empty() {
        Habit::ALL.iter().for_each(|habit| assert!(tally.of(habit) > 0, "no host had {habit:?}"));
        for decision in [Decision::Run, Decision::Confirm, Decision::Refuse] {
            assert!(tally.of(("mail", decision)) > 0, "no mail got {decision:?}");
        }
        let [permitted, refused, open] =
            [Finding::RightlyPermitted, Finding::RightlyRefused, Finding::Open].map(|what| tally.of(what));
        assert!(open * 2 < permitted.min(refused), "the judge decides too little");
    }
}
