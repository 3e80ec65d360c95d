//! What the call rules, the risk and the host's checks together say of one call.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::argument::{self, Doubt};
use super::requirement::{Context, Remedy, Shortfall};
use super::rule::Effect;
use super::tally::EarlierCalls;
use super::{Amount, Amounts, ArgumentPath, CallRule, CompiledRule, Judgement, ProposedCall};
use crate::gate::compiled::Terms;
use crate::gate::{Access, Gate, Risk};
use crate::registry::ToolId;
use crate::text;
use crate::wire::Digest;

/// A call of a tool that the agent may use.
pub(crate) struct Subject<'a> {
    pub tool: &'a ToolId,
    /// The tool's position in the registry. `None` for one of the host's own.
    pub position: Option<usize>,
    /// What the model calls the tool.
    pub name: &'a str,
    /// After any repair.
    pub arguments: &'a Value,
}

/// Why a call is refused.
#[derive(Debug)]
pub(crate) struct Objection {
    /// The name of the call rule or call check.
    pub rule: String,
    /// For the model.
    pub message: String,
    /// The error of a call check that failed, which the model does not read.
    pub failure: Option<String>,
}

/// What is left to do for a call that nothing refuses.
#[derive(Debug)]
pub(crate) struct Clearance<'a> {
    /// Ordered by the rule's name. With none, the call may run.
    pub questions: Vec<Question<'a>>,
    /// The names of the rules that spared the call the question of its risk.
    pub waivers: Vec<&'a str>,
}

/// One reason to ask a person.
#[derive(Debug)]
pub(crate) struct Question<'a> {
    /// The name of the call rule or call check. `None` if the tool's risk asks.
    pub rule: Option<&'a str>,
    /// For the person.
    pub message: String,
    /// Tells apart the grounds on which one rule or check asks. A remembered approval covers only those that it has.
    pub causes: Vec<Digest>,
    pub is_from_check: bool,
    /// The arguments by whose values the rule has an approval remembered.
    pub remember: Option<&'a [String]>,
}

impl Subject<'_> {
    /// Visits each value of an argument. Fails if one is in doubt, or is absent and not optional.
    pub(super) fn visit(
        &self,
        gate: &Gate,
        path: &ArgumentPath,
        is_optional: bool,
        mut visitor: impl FnMut(&Value) -> Result<(), Doubt>,
    ) -> Result<(), Shortfall> {
        // A server ignores a key that it does not declare, so the model could invent one to satisfy a rule.
        const UNDECLARED: &str = "is not a parameter of this tool";
        let is_declared = self.position.is_none_or(|tool| gate.checker(tool).declares(path.steps()));
        if !is_declared && !is_optional {
            return Err(Shortfall { remedy: Remedy::None, ..Shortfall::doubt(path, UNDECLARED) });
        }
        match path.visit(self.arguments, &mut |value| {
            if is_declared { visitor(value) } else { Err(UNDECLARED.into()) }
        }) {
            Ok(true) if !is_optional => Err(Shortfall::doubt(path, "is missing or empty")),
            Ok(_) => Ok(()),
            Err(doubt) => Err(Shortfall::doubt(path, &doubt)),
        }
    }

    pub(super) fn sum(
        &self,
        gate: &Gate,
        path: &ArgumentPath,
        is_optional: bool,
    ) -> Result<Amount, Shortfall> {
        let mut sum = Amount::ZERO;
        self.visit(gate, path, is_optional, |value| {
            argument::amount(value).map(|amount| sum = sum.plus(amount))
        })?;
        Ok(sum)
    }

    pub(super) fn risk(&self, access: &Access<'_>) -> Risk {
        self.terms(access).risk
    }

    fn terms<'a>(&self, access: &Access<'a>) -> Cow<'a, Terms> {
        let registered = self.position.and_then(|tool| access.terms(tool));
        registered.map_or_else(|| Cow::Owned(access.gate.host_terms(self.tool.as_str())), Cow::Borrowed)
    }
}

impl<'a> Access<'a> {
    /// The answer does not depend on the order of the rules.
    pub fn judge(&self, call: &Subject<'_>, earlier: EarlierCalls<'_>) -> Result<Clearance<'a>, Objection> {
        let (mut refusals, mut questions, mut waivers) = (Vec::new(), Vec::new(), Vec::new());
        let terms = call.terms(self);
        for (rule, compiled) in self.call_rules(&terms) {
            match (rule.then, compiled.requirement.evaluate(&Context { access: self, call, earlier, rule })) {
                (Effect::Waive, Ok(()))
                    if rule.tools.iter().any(|tools| self.gate.permits_by(tools, call.tool)) =>
                {
                    waivers.push(rule.name.as_str());
                }
                (Effect::Waive, _) | (_, Ok(())) => {}
                (Effect::Confirm, Err(shortfall)) if !shortfall.is_doubt => {
                    questions.push(question(rule, &shortfall))
                }
                (_, Err(shortfall)) => refusals.push((rule, shortfall)),
            }
        }
        // A refusal that no retry can lift spares the model a try.
        if let Some((rule, shortfall)) =
            refusals.iter().min_by_key(|(rule, shortfall)| (shortfall.remedy, &rule.name))
        {
            return Err(objection(rule, shortfall, call.name));
        }
        for (name, check) in &self.gate.callbacks.call_checks {
            let objection = |message, failure| Objection { rule: name.clone(), message, failure };
            match check(&ProposedCall { access: self, call, earlier }) {
                Ok(Judgement::NoObjection) => {}
                Ok(Judgement::Confirm(message)) => {
                    let causes = vec![cause(name, &message)];
                    questions.push(Question {
                        rule: Some(name),
                        message,
                        causes,
                        is_from_check: true,
                        remember: None,
                    })
                }
                Ok(Judgement::Refuse(message)) => return Err(objection(refusal(call.name, &message), None)),
                Err(failure) => {
                    let message = refusal(call.name, "It could not be checked. Trying again later may help.");
                    return Err(objection(message, Some(failure.to_string())));
                }
            }
        }
        match self.question_of_risk(terms.risk) {
            Some(question) => questions.extend(waivers.is_empty().then_some(question)),
            None => waivers.clear(),
        }
        questions.sort_by_key(|question| question.rule);
        waivers.sort_unstable();
        Ok(Clearance { questions, waivers })
    }

    /// What the call adds to the conversation's totals, if it is let through.
    pub fn amounts(&self, call: &Subject<'_>) -> Amounts {
        let terms = call.terms(self);
        let totals = self.call_rules(&terms).flat_map(|(_, compiled)| &compiled.totals);
        totals
            .filter_map(|path| Some((path.as_str().to_owned(), call.sum(self.gate, path, true).ok()?)))
            .collect()
    }

    /// The digests of those of the call's values that a rule with `succeeded` will ask for.
    pub fn tied_values(&self, call: &Subject<'_>) -> Vec<Digest> {
        let ties = self.gate.policy.call_rules.iter().flat_map(|rule| &rule.ties);
        ties.filter_map(|tie| tie.digest_of_earlier(self.gate, call))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn call_rules(&self, terms: &Terms) -> impl Iterator<Item = (&'a CallRule, &'a CompiledRule)> {
        let policy = &self.gate.policy;
        terms
            .call_rules
            .iter()
            .filter_map(|&rule| policy.source.call_rules.get(rule).zip(policy.call_rules.get(rule)))
    }

    fn question_of_risk(&self, risk: Risk) -> Option<Question<'a>> {
        let asks =
            risk == Risk::Irreversible || (risk == Risk::Unknown && self.gate.policy().confirm_unknown_risk);
        asks.then(|| Question::of_risk(risk))
    }
}

impl Question<'_> {
    pub fn of_risk(risk: Risk) -> Self {
        let message = match risk {
            Risk::Irreversible => "This call cannot be undone.",
            _ => "It is not known what this call can change.",
        };
        Self { rule: None, message: message.into(), causes: Vec::new(), is_from_check: false, remember: None }
    }
}

fn question<'a>(rule: &'a CallRule, shortfall: &Shortfall) -> Question<'a> {
    let message = rule
        .message
        .clone()
        .unwrap_or_else(|| format!("The rule `{}` asks for confirmation{}", rule.name, ending(shortfall)));
    let causes = shortfall.causes.iter().map(|test| cause(&rule.name, test)).collect();
    Question {
        rule: Some(&rule.name),
        message,
        causes,
        is_from_check: false,
        remember: rule.remember.as_deref(),
    }
}

fn cause(rule: &str, ground: &str) -> Digest {
    Digest::of_text(rule).then(Digest::of_text(ground))
}

fn objection(rule: &CallRule, shortfall: &Shortfall, tool: &str) -> Objection {
    let advice = match shortfall.remedy {
        Remedy::None => "Do not try again.",
        Remedy::OtherArguments => "A call with other arguments may be allowed.",
        Remedy::EarlierCall => "Try again after that.",
    };
    let plain =
        || text::inline(&format!("The rule `{}` forbids it{} {advice}", rule.name, ending(shortfall)));
    // The message of a rule that confirms is written for a person.
    let explanation = match rule.message.as_ref().filter(|_| rule.then == Effect::Refuse) {
        Some(message) if shortfall.is_doubt || shortfall.remedy == Remedy::EarlierCall => {
            format!("{message} {}", plain())
        }
        Some(message) => message.clone(),
        None => plain(),
    };
    Objection { rule: rule.name.clone(), message: refusal(tool, &explanation), failure: None }
}

/// Ends a sentence with the reasons, if there are any.
fn ending(shortfall: &Shortfall) -> String {
    if shortfall.reasons.is_empty() { ".".into() } else { format!(": {}.", shortfall.reasons.join(", and ")) }
}

fn refusal(tool: &str, explanation: &str) -> String {
    format!("This call of {tool} was refused, so nothing ran. {explanation}").trim_end().to_owned()
}
