use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::features::{self, FeatureMatrix, RELATIONS};
use crate::error::{Error, ErrorKind, Result};
use crate::{json, limits, text};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;
/// Far above any fitted weight, and low enough that no sum overflows.
const MAX_WEIGHT: f32 = 1e4;

/// Weights that turn the signals in a conversation into the chance that a tool is needed.
///
/// The built-in scorers bring their own. `eval calibrate` fits one to your scorer and conversations.
///
/// ```
/// use tool_attention::score::{Calibration, TfIdf};
/// use tool_attention::{Gate, IntentScorer, ToolRegistry};
///
/// let saved = TfIdf::new().calibration().unwrap().to_json();
///
/// let deaf_to_results = Calibration::from_json(&saved)?.without("result")?;
/// let gate = Gate::builder(ToolRegistry::builder().build()?).calibration(deaf_to_results).build()?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Calibration {
    direct: Arc<[f32]>,
    relations: Arc<[f32]>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    weights: BTreeMap<String, f32>,
}

impl Calibration {
    /// Reads what [`to_json`](Self::to_json) wrote. A signal that the file does not name has no weight,
    /// so a file keeps its meaning when a later release adds signals.
    ///
    /// # Errors
    /// If the text is damaged, comes from a newer release, or names a signal that does not exist.
    pub fn from_json(text: &str) -> Result<Self> {
        const WHAT: &str = "the calibration";
        limits::ensure(WHAT, text.len(), MAX_BYTES, "bytes")?;
        let Saved { mut weights, .. } = json::parse_versioned(WHAT, text, VERSION)?;
        let refuse = |name: &str, problem: &str| {
            Err(Error::new(
                ErrorKind::Format,
                format!("{WHAT} weighs `{}`{problem}", text::excerpt(name, 100)),
            ))
        };
        if let Some((name, weight)) = weights.iter().find(|(_, weight)| weight.abs() > MAX_WEIGHT) {
            return refuse(name, &format!(" at {weight}; the limit is ±{MAX_WEIGHT}"));
        }
        let calibration = Self::from_fn(|name| weights.remove(name).unwrap_or_default());
        match weights.keys().next() {
            Some(name) => {
                refuse(name, ", which this release does not know; fix the name or upgrade tool-attention")
            }
            None => Ok(calibration),
        }
    }

    /// The weights by name, with a format version. They hold no text from tools or conversations.
    pub fn to_json(&self) -> String {
        let weights = self.weights().filter(|&(_, weight)| weight != 0.0);
        let saved = Saved {
            version: VERSION,
            weights: weights.map(|(name, weight)| (name.into(), weight)).collect(),
        };
        serde_json::to_string_pretty(&saved).unwrap_or_default() + "\n"
    }

    /// This calibration with one signal, such as `offer.place`, or one family, such as `offer`, switched off.
    ///
    /// # Errors
    /// If there is no such signal or family.
    pub fn without(&self, signal: &str) -> Result<Self> {
        Self::ensure_signal(signal)?;
        let kept: BTreeMap<_, _> = self.weights().filter(|(name, _)| !Self::selects(signal, name)).collect();
        Ok(Self::from_fn(|name| kept.get(name).copied().unwrap_or_default()))
    }

    pub(crate) fn tfidf() -> Self {
        Self::built_in(include_str!("weights/tfidf.json"))
    }

    #[cfg(feature = "embedding")]
    pub(crate) fn embedding() -> Self {
        Self::built_in(include_str!("weights/embedding.json"))
    }

    pub(crate) fn hybrid() -> Self {
        Self::built_in(include_str!("weights/hybrid.json"))
    }

    /// A test reads each of these files, so the fallback to no weights is never taken.
    fn built_in(text: &str) -> Self {
        Self::from_json(text).unwrap_or_else(|_| Self::from_fn(|_| 0.0))
    }

    pub(crate) fn from_fn(mut weight: impl FnMut(&'static str) -> f32) -> Self {
        Self {
            direct: features::direct_signals().map(&mut weight).collect(),
            relations: RELATIONS.into_iter().map(weight).collect(),
        }
    }

    /// Whether `name` is `signal` or belongs to that family.
    pub(crate) fn selects(signal: &str, name: &str) -> bool {
        name.strip_prefix(signal).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub(crate) fn ensure_signal(signal: &str) -> Result<()> {
        if names().any(|name| Self::selects(signal, name)) {
            return Ok(());
        }
        let known = names().collect::<Vec<_>>().join(", ");
        let problem = format!("there is no signal `{}`; the signals are {known}", text::excerpt(signal, 100));
        Err(Error::new(ErrorKind::Configuration, problem))
    }

    pub(crate) fn chances(&self, matrix: &FeatureMatrix) -> Vec<f32> {
        matrix.chances(&self.direct, &self.relations)
    }

    /// What each signal adds to the logarithm of the odds of `tool`, most first, if it is a candidate.
    pub(super) fn explain(&self, matrix: &FeatureMatrix, tool: usize) -> Option<Vec<(String, f32)>> {
        let at = matrix.position(tool)?;
        let relations = *matrix.relations(&self.direct).get(at)?;
        let (_, carried) = self.weights().find(|&(name, _)| name == features::FIRST_PASS)?;
        let direct = matrix.candidates.get(at)?.signals.iter().map(|signal| signal * carried);
        let parts = self
            .weights()
            .zip(direct.chain(relations))
            .map(|((name, weight), signal)| (name, weight * signal));
        let parts = parts.filter(|&(name, part)| part != 0.0 && name != features::FIRST_PASS);
        let mut parts: Vec<_> = parts.map(|(name, part)| (name.to_owned(), part)).collect();
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        Some(parts)
    }

    fn weights(&self) -> impl Iterator<Item = (&'static str, f32)> {
        names().zip(self.direct.iter().chain(&*self.relations).copied())
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    features::direct_signals().chain(RELATIONS)
}

impl fmt::Debug for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.weights()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_weights_are_as_the_fit_wrote_them() {
        for text in [
            include_str!("weights/tfidf.json"),
            include_str!("weights/embedding.json"),
            include_str!("weights/hybrid.json"),
        ] {
            let calibration = Calibration::from_json(text).unwrap();
            assert_eq!(calibration.to_json(), text.replace('\r', ""));
            assert!(calibration.weights().any(|(name, weight)| name == features::FIRST_PASS && weight > 0.5));
        }
    }
}
