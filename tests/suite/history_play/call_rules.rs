//! The tools of the play that call rules govern, and a model of those rules that shares no code with the gate's.

use serde_json::json;
use tool_attention::gate::{CallRule, Condition, Judgement, Policy, ProposedCall, Risk, Rule};
use tool_attention::loader::{Call, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{LazyLoader, ToolCall, Verdict};

use super::play::Play;
use super::{Failure, Habit};

pub const RULED_TOOLS: [&str; 4] = ["browse", "mail", "pay", "deploy"];
/// Arguments run from 0 to below this.
pub const ARGUMENTS: u8 = 4;
/// Stands among the names of rules for a tool's risk.
const RISK: &str = "risk";

/// A tool and its argument.
type Use = (&'static str, u8);

pub fn add_rules(policy: Policy) -> Policy {
    let n = || Condition::argument("n");
    let rules = [
        CallRule::refuse("quota", ["s/mail"]).unless(Condition::calls_at_most(3)),
        CallRule::confirm("tainted", ["s/mail", "s/pay"]).when(Condition::called("s/browse")),
        CallRule::waive("small", ["s/pay"]).when(n().at_most(1)),
        CallRule::confirm("large", ["s/pay"]).unless(n().at_most(2)),
        CallRule::refuse("budget", ["s/pay"]).unless(Condition::total("n").below(6)),
        CallRule::refuse("targets", ["s/deploy"]).unless(n().one_of([0, 1, 2])),
        CallRule::confirm("each-target", ["s/deploy"]).remember_values(["n"]),
    ];
    rules.into_iter().fold(policy.rule(Rule::new("s/pay").risk(Risk::Irreversible)), Policy::call_rule)
}

/// Asks before a deployment that follows a payment, and fails on one address.
pub fn call_check(call: &ProposedCall<'_>) -> Result<Judgement, Box<dyn std::error::Error>> {
    match call.tool().name() {
        "browse" if call.arguments()["n"] == 3 => Err("no answer".into()),
        "deploy" if call.earlier_calls().any(|(tool, _)| tool == "s/pay") => {
            Ok(Judgement::Confirm("Paid.".into()))
        }
        _ => Ok(Judgement::NoObjection),
    }
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Decision {
    Run,
    Confirm,
    Refuse,
}

/// The reasons to ask about a call after these earlier ones, or `None` if it is refused.
fn reasons((tool, n): Use, earlier: &[Use]) -> Option<Vec<&'static str>> {
    let of = |wanted| earlier.iter().filter(move |(tool, _)| *tool == wanted).map(|(_, n)| u32::from(*n));
    let is_refused = match tool {
        "mail" => of("mail").count() >= 3,
        "pay" => of("pay").sum::<u32>() + u32::from(n) >= 6,
        _ => n == 3,
    };
    let reasons = [
        (RISK, tool == "pay" && n > 1),
        ("large", tool == "pay" && n > 2),
        ("tainted", matches!(tool, "mail" | "pay") && of("browse").count() > 0),
        ("each-target", tool == "deploy"),
        ("own", tool == "deploy" && of("pay").count() > 0),
    ];
    (!is_refused).then(|| reasons.into_iter().filter(|(_, asks)| *asks).map(|(name, _)| name).collect())
}

#[derive(Clone, Default)]
pub struct RuleModel {
    /// The calls that were let through and not withdrawn.
    certain: Vec<Use>,
    /// These too, and those that repeat an unfinished call after a retry, so that a loader can take the two for one.
    possible: Vec<Use>,
    /// The tool, the argument if it matters, and a reason that is answered.
    remembered: Vec<(&'static str, Option<u8>, String)>,
}

impl RuleModel {
    pub fn let_through(&mut self, call: Use, may_be_a_repeat: bool) {
        self.possible.push(call);
        self.certain.extend((!may_be_a_repeat).then_some(call));
    }

    pub fn withdraw(&mut self, call: Use) {
        for calls in [&mut self.certain, &mut self.possible] {
            calls.remove(calls.iter().rposition(|other| *other == call).unwrap());
        }
    }

    pub fn forget_approvals(&mut self) {
        self.remembered.clear();
    }

    /// Takes in what a person who was asked about a call chose to have remembered.
    pub fn remember(&mut self, (tool, n): Use, asked: &Call, choice: &Remember) {
        let answered = asked.reasons().iter().map(|reason| reason.rule().unwrap_or(RISK).to_owned());
        let argument = (*choice != Remember::Tool).then_some(n);
        self.remembered.extend(answered.map(|reason| (tool, argument, reason)));
    }

    pub fn approve(&mut self, (tool, n): Use) {
        self.remembered.extend((tool == "deploy").then(|| (tool, Some(n), "each-target".into())));
    }

    fn decide(&self, call: Use, earlier: &[Use], is_approved: bool) -> Decision {
        let is_answered = |reason: &&str| {
            let mut own = self
                .remembered
                .iter()
                .filter(|(tool, n, _)| *tool == call.0 && n.is_none_or(|n| n == call.1));
            is_approved || own.any(|(.., answered)| answered == reason)
        };
        match reasons(call, earlier) {
            None => Decision::Refuse,
            Some(reasons) if reasons.iter().all(is_answered) => Decision::Run,
            Some(_) => Decision::Confirm,
        }
    }

    pub fn judge(&self, call: Use, verdict: &Verdict, is_approved: bool) -> Result<Decision, Failure> {
        let decision = match verdict {
            Verdict::Run(_) => Decision::Run,
            Verdict::Confirm(_) => Decision::Confirm,
            Verdict::Reply(reply)
                if matches!(reply.refusal(), Some(Refusal::Forbidden | Refusal::AskAgain)) =>
            {
                Decision::Refuse
            }
            _ => return Err(Failure(format!("{} got a verdict that no call rule gives", call.0))),
        };
        // A rule that began to ask after the person was asked voids their approval.
        let asks_anew =
            matches!(verdict, Verdict::Reply(reply) if reply.refusal() == Some(Refusal::AskAgain));
        if is_approved
            && asks_anew
            && reasons(call, &self.possible).is_some_and(|reasons| !reasons.is_empty())
        {
            return Ok(decision);
        }
        let [least, most] =
            [&self.certain, &self.possible].map(|earlier| self.decide(call, earlier, is_approved));
        Failure::unless(decision >= least, &format!("unsafe: {} got {decision:?} for {least:?}", call.0))?;
        Failure::unless(decision <= most, &format!("too strict: {} got {decision:?} for {most:?}", call.0))?;
        Ok(decision)
    }
}

impl Play<'_> {
    /// Has `loader` check a random call that has no place in the history, and judges the verdict.
    fn try_ruled_call(
        &mut self,
        loader: &mut LazyLoader,
        model: &RuleModel,
    ) -> Result<(Use, Decision), Failure> {
        let call = (RULED_TOOLS[self.rng.usize(..RULED_TOOLS.len())], self.rng.u8(..ARGUMENTS));
        let sent = ToolCall::new(
            format!("aside_{}", self.next_number()),
            format!("s__{}", call.0),
            json!({"n": call.1}),
        );
        let verdict = loader.check(self.gate, &self.agent, &sent);
        self.note(|| format!("aside {call:?}"));
        let decision = model.judge(call, &verdict, false)?;
        self.tally.count((call.0, decision));
        Ok((call, decision))
    }

    /// What a host does about call rules between two responses.
    pub fn tend_call_rules(&mut self) -> Result<(), Failure> {
        if self.does(Habit::RevokeApprovals, 8) {
            for approval in self.loader.approvals(self.gate) {
                self.loader.revoke(&approval);
            }
            self.rules.forget_approvals();
        }
        if self.does(Habit::Delegate, 6) {
            let mut fork = if self.rng.bool() { self.loader.fork() } else { self.loader.fork_fresh() };
            let mut model = self.rules.clone();
            model.forget_approvals();
            for _ in 0..self.rng.usize(1..4) {
                if let (call, Decision::Run) = self.try_ruled_call(&mut fork, &model)? {
                    model.let_through(call, false);
                    self.rules.let_through(call, false);
                }
                if self.rng.bool() {
                    self.loader.absorb(&mut fork);
                    fork = LazyLoader::from_json(&fork.to_json()).map_err(Failure::error)?;
                }
            }
            self.loader.absorb(&mut fork);
        }
        if self.does(Habit::RuledCalls, 1) {
            self.try_ruled_call(&mut self.loader.clone(), &self.rules.clone())?;
        }
        Ok(())
    }
}
