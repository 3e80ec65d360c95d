//! What the call rules, the risk and the host's checks together say of one call.

mod call;
mod evaluate;

use std::collections::BTreeSet;

pub(crate) use self::call::Subject;
pub use self::call::{Judgement, ProposedCall};
use self::call::{Remedy, Shortfall};
use self::evaluate::{evaluate, tied_digest};
use crate::gate::call_rules::{Amounts, CallRule, EarlierCalls, Effect};
use crate::gate::{Access, Risk};
use crate::registry::ToolId;
use crate::text;
use crate::wire::Digest;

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
#[derive(Debug, Default)]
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

impl<'a> Question<'a> {
    pub fn of_risk(risk: Risk) -> Self {
        let message = match risk {
            Risk::Irreversible => "This call cannot be undone.",
            _ => "It is not known what this call can change.",
        };
        Self { message: message.into(), ..Self::default() }
    }

    fn of_rule(rule: &'a CallRule, shortfall: &Shortfall) -> Self {
        let plain = || format!("The rule `{}` asks for confirmation{}", rule.name, ending(shortfall));
        Self {
            rule: Some(&rule.name),
            message: rule.message.clone().unwrap_or_else(plain),
            causes: shortfall.causes.iter().map(|test| cause(&rule.name, test)).collect(),
            is_from_check: false,
            remember: rule.remember.as_deref(),
        }
    }

    fn of_check(name: &'a str, message: String) -> Self {
        let causes = vec![cause(name, &message)];
        Self { rule: Some(name), message, causes, is_from_check: true, remember: None }
    }
}

impl<'a> Access<'a> {
    /// The answer does not depend on the order of the rules.
    pub fn judge(&self, call: &Subject<'_>, earlier: EarlierCalls<'_>) -> Result<Clearance<'a>, Objection> {
        let (mut refusals, mut questions, mut waivers) = (Vec::new(), Vec::new(), Vec::new());
        let (terms, proposed) = (call.terms(), ProposedCall { access: self, call, earlier });
        for (rule, compiled) in self.policy.call_rules_in(&terms) {
            let is_meant = || rule.tools.iter().any(|tools| self.policy.permits_by(tools, call.tool));
            match (rule.then, evaluate(&compiled.requirement, rule, &proposed)) {
                (Effect::Waive, Ok(())) if is_meant() => waivers.push(rule.name.as_str()),
                (Effect::Waive, _) | (_, Ok(())) => {}
                (Effect::Confirm, Err(shortfall)) if !shortfall.is_doubt => {
                    questions.push(Question::of_rule(rule, &shortfall))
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
            match check(&proposed) {
                Ok(Judgement::NoObjection) => {}
                Ok(Judgement::Confirm(message)) => questions.push(Question::of_check(name, message)),
                Ok(Judgement::Refuse(message)) => return Err(objection(refusal(call.name, &message), None)),
                Err(failure) => {
                    let message = refusal(call.name, "It could not be checked. Trying again later may help.");
                    return Err(objection(message, Some(failure.to_string())));
                }
            }
        }
        let asks_if_unknown = self.policy.source.confirm_unknown_risk;
        if terms.risk == Risk::Irreversible || (terms.risk == Risk::Unknown && asks_if_unknown) {
            questions.extend(waivers.is_empty().then(|| Question::of_risk(terms.risk)));
        } else {
            waivers.clear();
        }
        questions.sort_by_key(|question| question.rule);
        waivers.sort_unstable();
        Ok(Clearance { questions, waivers })
    }

    /// What the call adds to the conversation's totals, if it is let through.
    pub fn amounts(&self, call: &Subject<'_>) -> Amounts {
        let terms = call.terms();
        let totals = self.policy.call_rules_in(&terms).flat_map(|(_, compiled)| &compiled.totals);
        totals.filter_map(|path| Some((path.as_str().to_owned(), call.sum(path, true).ok()?))).collect()
    }

    /// The digests of those of the call's values that a rule with `succeeded` will ask for.
    pub fn tied_values(&self, call: &Subject<'_>) -> Vec<Digest> {
        let ties = self.policy.call_rules().flat_map(|(_, compiled)| &compiled.ties);
        let awaiting = ties.filter(|tie| self.policy.permits_by(&tie.succeeded, call.tool));
        let digests = awaiting.filter_map(|tie| tied_digest(tie, call, &tie.earlier).ok());
        digests.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a call rule or a call check looks at the arguments of one of the host's own tools.
    pub fn reads_arguments(&self, id: &ToolId) -> bool {
        let mut rules = self.policy.call_rules();
        !self.gate.callbacks.call_checks.is_empty()
            || rules.any(|(rule, compiled)| !compiled.arguments.is_empty() && rule.covers(id.as_str()))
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
