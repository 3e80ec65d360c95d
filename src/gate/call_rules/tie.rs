//! Tying a call to an earlier success that had the same values.

use super::requirement::{Remedy, Shortfall};
use super::{ArgumentPath, Subject};
use crate::gate::{Access, Gate};
use crate::registry::ToolId;
use crate::wire::Digest;
use crate::{json, text};

#[derive(Clone, Debug)]
pub(super) struct Tie {
    /// The pattern of the earlier tools.
    pub succeeded: String,
    /// The arguments of the call that is judged, and in the same order those of the earlier one.
    pub own: Vec<ArgumentPath>,
    pub earlier: Vec<ArgumentPath>,
}

impl Tie {
    pub fn evaluate(&self, access: &Access<'_>, call: &Subject<'_>) -> Result<(), Shortfall> {
        if access.facts.succeeded_with.contains_key(&self.digest(access.gate, call, &self.own)?) {
            return Ok(());
        }
        let Some(tools) = access.names_matching(&self.succeeded) else {
            return Err(Shortfall::new(Remedy::None, "it needs an earlier step that you cannot take".into()));
        };
        let values = self.own.iter().zip(&self.earlier).map(|(own, earlier)| {
            format!(
                "`{}` set to this call's `{}`",
                text::inline(earlier.as_str()),
                text::inline(own.as_str())
            )
        });
        let values = values.collect::<Vec<_>>().join(" and ");
        let with = if values.is_empty() { "" } else { " with " };
        Err(Shortfall::new(
            Remedy::EarlierCall,
            format!("it needs a successful call of {tools}{with}{values}"),
        ))
    }

    /// What the ledger keeps of an earlier call, if this tie reads it.
    pub fn digest_of_earlier(&self, gate: &Gate, call: &Subject<'_>) -> Option<Digest> {
        gate.permits_by(&self.succeeded, call.tool).then(|| self.digest(gate, call, &self.earlier).ok())?
    }

    /// It is cut from SHA-256, so that nobody can choose a value that passes for another's.
    fn digest(&self, gate: &Gate, call: &Subject<'_>, paths: &[ArgumentPath]) -> Result<Digest, Shortfall> {
        let mut hash = hmac_sha256::Hash::new();
        hash.update(&self.succeeded);
        for (path, name) in paths.iter().zip(&self.earlier) {
            hash.update(format!("\n\n{}", name.as_str()));
            call.visit(gate, path, false, |value| {
                hash.update(format!("\n{}", json::canonical(value)));
                Ok(())
            })?;
        }
        Ok(Digest(hash.finalize().iter().take(8).fold(0, |all, &byte| all << 8 | u64::from(byte))))
    }
}

impl Gate {
    /// Whether a call rule makes `tool` wait for the success of one of `others`.
    pub(crate) fn is_tied_to<'a>(
        &self,
        tool: &ToolId,
        others: impl Iterator<Item = &'a ToolId> + Clone,
    ) -> bool {
        let rules = self.policy().call_rules.iter().zip(&*self.policy.call_rules);
        let own = rules.filter(|(rule, compiled)| !compiled.ties.is_empty() && rule.covers(tool.as_str()));
        let mut ties = own.flat_map(|(_, compiled)| &compiled.ties);
        ties.any(|tie| others.clone().any(|other| self.permits_by(&tie.succeeded, other)))
    }
}
