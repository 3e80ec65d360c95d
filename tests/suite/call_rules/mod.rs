//! Rules on single calls.

mod approvals;
mod earlier_calls;
mod guide;
mod host_code;
mod language;
mod messages;
mod mistakes;
mod saved;
#[cfg(feature = "script")]
mod scripts;
mod ties;
mod values;

use tool_attention::Verdict;
use tool_attention::gate::{CallRule, Policy};
use tool_attention::wire::Refusal;

use crate::host::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Decided {
    Runs,
    Asks,
    Refuses,
}

/// Any refusal other than a rule's fails the test.
#[track_caller]
fn decided(verdict: Verdict) -> Decided {
    match verdict {
        Verdict::Run(_) => Decided::Runs,
        Verdict::Confirm(_) => Decided::Asks,
        Verdict::Reply(reply) if reply.refusal() == Some(Refusal::Forbidden) => Decided::Refuses,
        other => panic!("expected a rule's decision, got {other:?}"),
    }
}

fn policy_of(rules: impl IntoIterator<Item = CallRule>) -> Policy {
    rules.into_iter().fold(Policy::new(), Policy::call_rule)
}

/// A host with the tools `s/act`, `s/fetch` and `s/other`, which take any arguments.
fn host_under(rules: impl IntoIterator<Item = CallRule>) -> Host {
    whole(&["act", "fetch", "other"], policy_of(rules))
}

impl Host {
    /// Checks a call of `s/act` that never joins the history.
    #[track_caller]
    fn act(&mut self, arguments: serde_json::Value) -> Decided {
        decided(self.check("s__act", arguments))
    }

    fn set_rules(&mut self, rules: impl IntoIterator<Item = CallRule>) {
        self.gate = self.gate.with_policy(policy_of(rules)).unwrap();
    }
}
