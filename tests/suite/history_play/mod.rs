//! Random hosts that do to their histories all that real ones do, judged by an independent model of the policy.
//!
//! `HISTORY_PLAY_CONVERSATIONS` sets how many are played, and `HISTORY_PLAY_SEED` the seed of the first.
//! A new kind of rule needs a tool in `policy` or `call_rules`, and a new thing that hosts do needs a [`Habit`].

mod call_rules;
mod judge;
mod play;
mod policy;
mod responses;
mod seals;
mod transcript;

use std::collections::BTreeMap;
use std::fmt::Debug;

use call_rules::Decision;
use play::Play;

const QUICK_SHARE: u64 = 100;

macro_rules! habits {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Something that some hosts do.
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
    AnnounceBranch,
    Summarise,
    Slide,
    AnnounceCompaction,
    /// Without a trace in the history, so the host announces it.
    ProviderTruncates,
    ProviderCompacts,
    DropBeforeBlock,
    ClearResult,
    /// Its calls have run, and the next request has neither them nor their results.
    DropResponse,
    /// Its calls have run, and another response is fetched with no new request prepared.
    ReplaceResponse,
    /// The user speaks before the results are in the history.
    Interrupt,
    StoreHistory,
    Remind,
    AnnounceReminders,
    EditorContext,
    SwitchDialect,
    HostTools,
    CheckAgain,
    LeaveUnfinished,
    RecordLate,
    Fork,
    ForkFresh,
    Save,
    /// The model also calls the tools that call rules govern.
    RuledCalls,
    RememberApproval,
    RevokeApprovals,
    /// The host refuses a call that the gate let through.
    Withdraw,
    /// A fork makes some calls, and its parent absorbs them.
    Delegate,
}

/// What the loader got wrong.
struct Failure(String);

impl Failure {
    fn error(error: tool_attention::Error) -> Self {
        Self(format!("an error: {error}"))
    }

    fn unless(is_right: bool, failure: &str) -> Result<(), Self> {
        if is_right { Ok(()) } else { Err(Self(failure.into())) }
    }
}

/// How often each thing came up, to show that the play reaches it.
#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn count(&mut self, what: impl Debug) {
        *self.0.entry(format!("{what:?}")).or_default() += 1;
    }

    fn of(&self, what: impl Debug) -> usize {
        self.0.get(&format!("{what:?}")).copied().unwrap_or_default()
    }
}

#[test]
fn no_history_lets_a_forbidden_call_run_or_stops_one_that_is_plainly_permitted() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) =
        (setting("HISTORY_PLAY_SEED", 0), setting("HISTORY_PLAY_CONVERSATIONS", QUICK_SHARE));
    let (gates, mut tally) = (policy::gates(), Tally::default());
    let mut failures: BTreeMap<String, Vec<(usize, u64)>> = BTreeMap::new();
    for seed in first..first + count {
        if Play::new(seed, &gates, &mut tally, false).run().is_err() {
            let (Failure(failure), trace) = replay(seed, &gates);
            failures.entry(failure).or_default().push((trace.len(), seed));
        }
    }
    println!("{:#?}", tally.0);
    for (failure, seeds) in &mut failures {
        seeds.sort_unstable();
        let shortest: Vec<_> = seeds.iter().take(12).map(|(_, seed)| seed).collect();
        println!(
            "\n== {failure}, in {} conversations. The shortest have the seeds {shortest:?}",
            seeds.len()
        );
        println!("{}", replay(*shortest[0], &gates).1.join("\n"));
    }
    assert!(failures.is_empty(), "{:?}", failures.keys());

    if count >= QUICK_SHARE {
        Habit::ALL.iter().for_each(|habit| assert!(tally.of(habit) > 0, "no host had {habit:?}"));
        for tool in ["mail", "pay", "deploy"] {
            let decisions = [Decision::Run, Decision::Confirm, Decision::Refuse];
            assert!(
                decisions.iter().all(|decision| tally.of((tool, decision)) > 0),
                "{tool} lacks a decision"
            );
        }
        let [run, refused, in_doubt, sealed] = [
            "a call must run",
            "a call must be refused",
            "a call is in doubt",
            "a sealed success must count",
        ]
        .map(|what| tally.of(what));
        assert!(sealed > 0 && in_doubt * 3 < run.min(refused), "the judge decides too little");
    }
}

/// Plays a conversation that failed again, this time keeping what happened.
fn replay(seed: u64, gates: &[tool_attention::Gate]) -> (Failure, Vec<String>) {
    let mut tally = Tally::default();
    let mut play = Play::new(seed, gates, &mut tally, true);
    (play.run().expect_err("the same seed gives the same conversation"), play.trace.unwrap())
}
