use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::{json, limits, text};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 1 << 20;
/// Far above any fitted weight, and low enough that no sum overflows.
const MAX_WEIGHT: f32 = 1e4;

/// The signals that weigh each tool alone, in the order of their weights. Saved calibrations have these names, so a
/// signal whose meaning changes needs a new one. The part before the dot is the signal's family.
#[rustfmt::skip]
pub(crate) const DIRECT: [&str; 85] = [
    "base", "request.score", "request.place", "request.share", "request.server", "request.new_server",
    "request.local", "request.best", "request.words", "request.words_place", "request.set_aside", "names.nouns",
    "names.unsaid", "names.server", "names.server_general", "names.server_lookup", "names.action",
    "names.other_action", "values.score", "values.server", "values.new_server", "values.alone",
    "values.new_server_alone", "values.used_server", "offer.score", "offer.place", "offer.taken", "offer.taken_share",
    "offer.taken_clear", "offer.taken_nouns", "offer.taken_local", "offer.uptake", "offer.taken_reader",
    "topic.reply", "topic.reply_server", "topic.earlier", "topic.earlier_server", "result.score", "result.share",
    "result.clear", "result.nouns", "result.server", "history.called_now", "history.called_before",
    "history.server_used", "history.server_now", "history.server_last", "history.server_last_size",
    "history.server_last_local", "history.server_last_fit", "history.server_last_best", "history.server_last_leads",
    "history.server_last_brief", "history.any", "history.arguments_known", "links.consumes", "links.consumes_now",
    "links.supplies_previous", "links.waiting", "links.entry", "progress.under_way", "progress.served",
    "progress.rest", "progress.rest_clear", "progress.rest_of_several", "progress.clauses", "progress.brief",
    "progress.looked_up", "mood.brief", "mood.winds_down", "mood.asks", "mood.asks_writer", "mood.orders_reader",
    "kind.searches", "kind.lists", "kind.reads", "kind.creates", "kind.changes", "kind.deletes", "kind.writes",
    "kind.nouns", "kind.general", "kind.central", "kind.bulk", "kind.server_size",
];
/// The signals of the second pass, which weighs tools against each other.
pub(crate) const RELATIONS: [&str; 7] = [
    "pass.base",
    FIRST_PASS,
    "rivals.all",
    "rivals.server",
    "rivals.best",
    "links.supplies",
    "links.supplies_first",
];
/// The signal that carries the result of the first pass into the second.
pub(crate) const FIRST_PASS: &str = "pass.first";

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
#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    pub(crate) direct: Arc<[f32]>,
    pub(crate) relations: Arc<[f32]>,
}

#[derive(Serialize, Deserialize)]
struct SavedCalibration {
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
        let SavedCalibration { mut weights, .. } = json::parse_versioned(WHAT, text, VERSION)?;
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
        let saved = SavedCalibration {
            version: VERSION,
            weights: weights.map(|(name, weight)| (name.into(), weight)).collect(),
        };
        serde_json::to_string_pretty(&saved).expect("weights are plain data") + "\n"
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

    pub(super) fn built_in(text: &str) -> Self {
        Self::from_json(text).expect("the built-in weights are valid")
    }

    pub(crate) fn from_fn(mut weight: impl FnMut(&'static str) -> f32) -> Self {
        Self {
            direct: DIRECT.into_iter().map(&mut weight).collect(),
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

    pub(crate) fn weights(&self) -> impl Iterator<Item = (&'static str, f32)> {
        names().zip(self.direct.iter().chain(&*self.relations).copied())
    }
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    DIRECT.into_iter().chain(RELATIONS)
}
