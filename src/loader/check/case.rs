//! What the steps of the check hand to each other.

use crate::calls::{Call, ConfirmationReason, NumberedCall};
use crate::gate::call_rules::Amounts;
use crate::registry::ToolId;
use crate::wire::{Digest, Refusal};

/// A call's way through the check, for its record and event.
pub(super) struct Case<'a> {
    pub sent: NumberedCall<'a>,
    pub digest: Digest,
    /// The call as a person was asked about it, if one was.
    pub asked: Option<Call>,
    pub is_approved: bool,
    pub tool: Option<ToolId>,
    /// The model had the tool's definition, or a signature from which it may be called.
    pub ready: bool,
    pub amounts: Amounts,
    pub tied_values: Vec<Digest>,
    pub grounds: Grounds,
    pub from_signature: bool,
}

/// The kind of a refusal, and what the model is told.
pub(super) type Refused = (Refusal, String);

impl<'a> Case<'a> {
    pub fn new(sent: NumberedCall<'a>, digest: Digest) -> Self {
        Self {
            sent,
            digest,
            asked: None,
            is_approved: false,
            tool: None,
            ready: false,
            amounts: Amounts::new(),
            tied_values: Vec::new(),
            grounds: Grounds::default(),
            from_signature: false,
        }
    }
}

/// What stands behind a ruling, for its event.
#[derive(Default)]
pub(super) struct Grounds {
    pub rules: Vec<String>,
    pub remembered: bool,
    pub withdrawn: bool,
    pub check_error: Option<String>,
}

impl Grounds {
    pub fn of_reasons(reasons: &[ConfirmationReason]) -> Self {
        Self { rules: reasons.iter().filter_map(|reason| reason.0.rule.clone()).collect(), ..Self::default() }
    }
}

pub(super) fn withdrawn(reason: &str) -> Refused {
    (Refusal::Withdrawn, format!("This call was refused, so nothing ran. {reason}").trim_end().to_owned())
}

pub(super) fn denied(reason: &str) -> Refused {
    (Refusal::Denied, format!("This call was not approved. {reason}").trim_end().to_owned())
}

pub(super) fn invalid(fault: &str) -> Refused {
    (Refusal::InvalidArguments, format!("Invalid call: {fault}."))
}
