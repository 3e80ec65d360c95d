//! Applying the call rules, the host's checks and the remembered approvals to an admitted call.

use serde_json::json;

use super::check::{Case, Refused, denied};
use super::remembered::Approvals;
use super::{Approval, CheckedCall, ConfirmationReason};
use crate::event::Ruling;
use crate::gate::arguments::Sent;
use crate::gate::call_rules::{Clearance, HOST_SERVER, Subject, Tallies};
use crate::gate::{Access, Risk};
use crate::registry::ToolId;
use crate::wire::{Digest, Refusal};

/// What stands behind a ruling, for its event.
#[derive(Default)]
pub(super) struct Grounds {
    pub rules: Vec<String>,
    pub remembered: bool,
    pub withdrawn: bool,
    pub check_error: Option<String>,
}

/// A call that nothing refuses.
pub(super) struct Cleared {
    pub call: CheckedCall,
    pub ruling: Ruling,
    /// What rules ask to be remembered of the call's approval.
    pub to_remember: Vec<Approval>,
}

impl Grounds {
    pub fn of_reasons(reasons: &[ConfirmationReason]) -> Self {
        Self { rules: reasons.iter().filter_map(|reason| reason.rule.clone()).collect(), ..Self::default() }
    }
}

/// Admits a call of one of the host's own tools that the policy lists.
pub(super) fn admit_host_tool(case: &mut Case<'_>) -> Result<CheckedCall, Refused> {
    let sent = case.sent.call;
    let tool = ToolId::new(HOST_SERVER, sent.name());
    (case.tool, case.ready) = (Some(tool.clone()), true);
    if case.asked.as_ref().is_some_and(|asked| *asked.tool() != tool) {
        return Err(denied("The tool has changed."));
    }
    // OpenAI's custom tools take free text.
    let takes_text = sent.0.address.kind.as_ref().is_some_and(|kind| kind.starts_with("custom"));
    let arguments = match sent.arguments().as_str().filter(|_| takes_text) {
        Some(text) => Sent::read(&json!({"input": text})),
        None => Sent::read(sent.arguments()),
    };
    // The host runs its own tool with what was sent, so the rules must not judge a mended form.
    let arguments = arguments.and_then(|read| match read.was_mended {
        true => Err("the arguments must be one plain JSON object".into()),
        false => Ok(read.object.into()),
    });
    Ok(CheckedCall {
        number: case.sent.number,
        sent: sent.0.clone(),
        tool,
        revision: Digest::default(),
        arguments: arguments
            .map_err(|fault| (Refusal::InvalidArguments, format!("Invalid call: {fault}.")))?,
        repairs: Vec::new(),
        validated: false,
        risk: Risk::Unknown,
        reasons: Vec::new(),
    })
}

/// `position` is the tool's in the registry, and `None` for one of the host's own.
pub(super) fn clear(
    access: &Access<'_>,
    earlier: &Tallies,
    approvals: &Approvals,
    case: &mut Case<'_>,
    (mut call, position): (CheckedCall, Option<usize>),
) -> Result<Cleared, Refused> {
    let name =
        position.and_then(|at| access.tools().get(at)).map_or(call.tool.name(), |tool| tool.wire_name());
    let subject = Subject { tool: &call.tool, position, name, arguments: &call.arguments };
    let Clearance { questions, waivers } = access.judge(&subject, earlier).map_err(|objection| {
        case.grounds =
            Grounds { rules: vec![objection.rule], check_error: objection.failure, ..Grounds::default() };
        (Refusal::Forbidden, objection.message)
    })?;
    case.amounts = access.amounts(&subject);

    // An approval answers only what the person was told.
    let was_told =
        |rule| case.asked.iter().flat_map(|asked| asked.reasons()).any(|reason| reason.rule() == Some(rule));
    let untold = questions.iter().filter_map(|question| question.rule).find(|rule| !was_told(rule));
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
