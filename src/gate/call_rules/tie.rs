//! Tying a call to an earlier success that had the same values.

use super::requirement::{Remedy, Shortfall};
use super::{ArgumentPath, Subject};
use crate::gate::{Access, Gate};
use crate::wire::Digest;
use crate::{json, text};

#[derive(Clone, Debug)]
pub(crate) struct Tie {
    /// The pattern of the earlier tools.
    pub succeeded: String,
    /// The arguments of the call that is judged, and in the same order those of the earlier one.
    pub own: Vec<ArgumentPath>,
    pub earlier: Vec<ArgumentPath>,
}

impl Tie {
    pub(super) fn evaluate(&self, access: &Access<'_>, call: &Subject<'_>) -> Result<(), Shortfall> {
        if access.facts.succeeded_with.contains_key(&self.digest(access.gate, call, &self.own)?) {
            return Ok(());
        }
        let Some(tools) = access.names_matching(&self.succeeded) else {
            return Err(Shortfall::new(Remedy::None, "it needs an earlier step that you cannot take".into()));
        };
        let values = self.names().map(|(own, earlier)| {
            format!("`{}` set to this call's `{}`", text::inline(earlier), text::inline(own))
        });
        let values = values.collect::<Vec<_>>().join(" and ");
        let with = if values.is_empty() { "" } else { " with " };
        let reason = format!("it needs a successful call of {tools}{with}{values}");
        Err(Shortfall::new(Remedy::EarlierCall, reason))
    }

    /// Each argument's name in the call that is judged, and in the earlier one.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.own.iter().zip(&self.earlier).map(|(own, earlier)| (own.as_str(), earlier.as_str()))
    }

    /// Stands for the call's values at `paths`, and is all that the ledger keeps of them.
    /// It is cut from SHA-256, so that nobody can choose a value that passes for another's.
    pub(super) fn digest(
        &self,
        gate: &Gate,
        call: &Subject<'_>,
        paths: &[ArgumentPath],
    ) -> Result<Digest, Shortfall> {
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
