//! Applying the call rules, the host's checks and the remembered approvals to an admitted call.

use super::case::{Case, Grounds, Refused};
use crate::calls::{Approval, Approvals, CheckedCall, ConfirmationReason};
use crate::event::Ruling;
use crate::gate::Access;
use crate::gate::call_rules::EarlierCalls;
use crate::gate::judge::{Clearance, Question, Subject};
use crate::wire::Refusal;

/// A call that nothing refuses.
pub(super) struct Cleared {
    pub call: CheckedCall,
    pub ruling: Ruling,
    /// What rules ask to be remembered of the call's approval.
    pub to_remember: Vec<Approval>,
}

/// `position` is the tool's in the registry, and `None` for one of the host's own.
pub(super) fn clear(
    access: &Access<'_>,
    earlier: EarlierCalls<'_>,
    approvals: &Approvals,
    case: &mut Case<'_>,
    (mut call, position): (CheckedCall, Option<usize>),
) -> Result<Cleared, Refused> {
    let name = position.map_or(call.tool.name(), |at| access.tools()[at].wire_name());
    let subject = Subject { gate: access.gate, tool: &call.tool, position, name, arguments: &call.arguments };
    let Clearance { questions, waivers } = access.judge(&subject, earlier).map_err(|objection| {
        case.grounds =
            Grounds { rules: vec![objection.rule], check_error: objection.failure, ..Grounds::default() };
        (Refusal::Forbidden, objection.message)
    })?;
    (case.amounts, case.tied_values) = (access.amounts(&subject), access.tied_values(&subject));

    // An approval answers only what the person was told.
    let told = case.asked.as_ref().map_or(&[][..], |asked| asked.reasons());
    let is_untold = |question: &&Question<'_>| !told.iter().any(|reason| reason.tells(question));
    let untold = questions.iter().filter(is_untold).find_map(|question| question.rule);
    if let Some(rule) = untold.filter(|_| case.is_approved) {
        let text = format!(
            "Nothing ran, since {name} now needs confirmation for another reason. Send the call again."
        );
        case.grounds = Grounds { rules: vec![rule.to_owned()], ..Grounds::default() };
        return Err((Refusal::AskAgain, text));
    }
    let remembered = !case.is_approved && approvals.answer(&call.tool, &call.arguments, &questions);
    let ruling = match case.is_approved {
        true => Ruling::Approved,
        false if remembered || (questions.is_empty() && case.asked.is_none()) => Ruling::Run,
        false => Ruling::Confirm,
    };
    // The reasons that a person was given stand, so that their answer still fits the call.
    let reasons = match case.asked.as_ref().filter(|_| !remembered && untold.is_none()) {
        Some(asked) => asked.reasons().to_vec(),
        None => questions.iter().map(ConfirmationReason::new).collect(),
    };
    case.grounds = Grounds { remembered, ..Grounds::of_reasons(&reasons) };
    if ruling != Ruling::Run {
        call.reasons = reasons;
    } else if !remembered {
        case.grounds.rules = waivers.into_iter().map(str::to_owned).collect();
    }
    let approved = questions.iter().filter(|_| case.is_approved);
    let to_remember =
        approved.filter_map(|question| Approval::by_rule(access.gate, &call, question)).collect();
    Ok(Cleared { call, ruling, to_remember })
}
