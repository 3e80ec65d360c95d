//! Reads a conversation and says which tools it is about to need.

mod action;
mod cues;
mod evidence;
mod profile;
mod reading;
mod scene;
pub(crate) mod sheet;
mod signals;
mod values;
mod view;

use std::ops::Range;
use std::sync::OnceLock;

use self::profile::Profile;
use self::reading::Reading;
use self::scene::Scene;
use self::sheet::Sheet;
use super::{Calibration, Conversation, Ranker, Ranking};
use crate::error::Error;
use crate::registry::ToolRegistry;

// Without a calibration there are no fitted weights, so context counts by these.
/// What the fit with a result counts, beside the fit with the request.
const RESULT: f32 = 0.6;
/// The share of a tool's score that goes to a tool that surely supplies its argument.
const SUPPLIER: f32 = 0.6;
/// How many of the best tools bring their suppliers.
const LEADERS: usize = 3;

/// Reads a conversation and says how likely each tool is to be needed before the user speaks again.
pub(crate) struct Predictor {
    registry: ToolRegistry,
    /// The position after each server's last tool.
    server_ends: Vec<usize>,
    /// The stems of each server's name.
    server_names: Vec<Vec<String>>,
    /// Filled on first use, since most tools of a large catalogue are never candidates.
    profiles: Vec<OnceLock<Box<Profile>>>,
}

#[derive(Clone)]
pub(crate) struct Prediction {
    /// How well each tool fits the conversation, in `0..=1`. Thresholds apply to this.
    pub scores: Vec<f32>,
    /// The chance that each tool is needed, where there is a calibration.
    pub probabilities: Option<Vec<f32>>,
    /// Why TF-IDF stood in for the host's scorer.
    pub fallback: Option<Error>,
}

impl Predictor {
    pub fn new(registry: &ToolRegistry) -> Self {
        Self {
            registry: registry.clone(),
            server_ends: registry.server_ends(),
            server_names: registry
                .by_server()
                .map(|tools| tools.first().map_or(Vec::new(), |tool| profile::stems(tool.id().server())))
                .collect(),
            profiles: registry.tools().iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// `permitted` has a flag for each tool. The others must not affect the result.
    pub fn predict(
        &self,
        ranking: Ranking<'_>,
        calibration: Option<&Calibration>,
        conversation: &Conversation<'_>,
        permitted: &[bool],
    ) -> Prediction {
        let nothing = || vec![0.0; self.profiles.len()];
        let Some(mut scene) = self.scene(ranking, conversation, permitted) else {
            return Prediction {
                scores: nothing(),
                probabilities: calibration.map(|_| nothing()),
                fallback: None,
            };
        };
        let probabilities = calibration.map(|calibration| {
            let sheet = Sheet::of(&scene);
            let mut probabilities = nothing();
            for (candidate, chance) in
                sheet.candidates.iter().zip(fitting(calibration, &scene).chances(&sheet))
            {
                probabilities.get_mut(candidate.tool).into_iter().for_each(|slot| *slot = chance);
            }
            probabilities
        });
        Prediction { probabilities, fallback: scene.fallback.take(), scores: blend(scene) }
    }

    /// The texts whose vectors [`Self::predict`] will look for.
    pub fn texts_to_embed(&self, ranker: &Ranker, conversation: &Conversation<'_>) -> Vec<String> {
        let reading = Reading::of(&self.registry, conversation, |_| false);
        let mut texts = Vec::new();
        if !reading.is_over() {
            let offer = Some(&reading.offer.text).filter(|text| !text.is_empty());
            for text in
                [&reading.request.text].into_iter().chain(offer).flat_map(|text| ranker.texts_to_embed(text))
            {
                if !texts.contains(&text) {
                    texts.push(text);
                }
            }
        }
        texts
    }

    /// The signals behind one tool's prediction, with what each adds to the logarithm of its odds.
    pub fn explain(
        &self,
        ranking: Ranking<'_>,
        calibration: Option<&Calibration>,
        conversation: &Conversation<'_>,
        permitted: &[bool],
        tool: usize,
    ) -> Vec<(String, f32)> {
        let explained = calibration.and_then(|calibration| {
            let scene = self.scene(ranking, conversation, permitted)?;
            fitting(calibration, &scene).explain(&Sheet::of(&scene), tool)
        });
        explained.unwrap_or_default()
    }

    /// The signals that a calibration is fitted to.
    ///
    /// # Errors
    /// If the scorer fails, since TF-IDF's signals would then be taken for its own.
    #[cfg(feature = "eval")]
    pub fn sheet(&self, ranker: &Ranker, conversation: &Conversation<'_>) -> Result<Sheet, Error> {
        let permitted = vec![true; self.profiles.len()];
        let Some(scene) = self.scene(ranker.among(&|_| true), conversation, &permitted) else {
            return Ok(Sheet::default());
        };
        scene.fallback.clone().map_or_else(|| Ok(Sheet::of(&scene)), Err)
    }

    /// `None` if the user wants nothing more.
    fn scene<'a>(
        &'a self,
        ranking: Ranking<'a>,
        conversation: &Conversation<'_>,
        permitted: &'a [bool],
    ) -> Option<Scene<'a>> {
        let reading = Reading::of(&self.registry, conversation, |tool| permitted.get(tool) == Some(&true));
        (!reading.is_over()).then(|| Scene::new(self, ranking, reading, permitted))
    }

    fn server_of(&self, tool: usize) -> usize {
        self.server_ends.partition_point(|&end| end <= tool)
    }

    fn tools_of(&self, server: usize) -> Range<usize> {
        let end = |server: usize| self.server_ends.get(server).copied();
        server.checked_sub(1).and_then(end).unwrap_or_default()..end(server).unwrap_or_default()
    }

    fn profile(&self, tool: usize) -> Option<&Profile> {
        let definition = self.registry.tools().get(tool)?;
        Some(self.profiles.get(tool)?.get_or_init(|| Box::new(Profile::of(definition))))
    }
}

/// The weights for the scorer that did the scoring.
fn fitting(calibration: &Calibration, scene: &Scene<'_>) -> Calibration {
    if scene.fallback.is_some() { Calibration::tfidf() } else { calibration.clone() }
}

/// Each tool's best fit with the request, an offer that the user took up, or the latest result.
fn blend(mut scene: Scene<'_>) -> Vec<f32> {
    let mut scores = std::mem::take(&mut scene.request).into_scores();
    for (view, weight) in [(&scene.offer, scene.reading.uptake()), (&scene.result, RESULT)] {
        if weight * view.best() > 0.0 {
            (0..).zip(&mut scores).for_each(|(tool, score)| *score = score.max(weight * view.score(tool)));
        }
    }
    for (leader, lead) in super::top(&scores, LEADERS, |tool| scene.permits(tool)) {
        for (supplier, strength) in scene.links.of_tool(leader) {
            scores
                .get_mut(supplier)
                .into_iter()
                .for_each(|score| *score = score.max(SUPPLIER * strength * lead));
        }
    }
    scores
}
