//! Whether any tool fits a query well enough to be loaded. Some tool always ranks first, however little it has to do with the query.

use std::collections::BTreeSet;

use super::typos;
use crate::error::Error;
use crate::gate::Access;
use crate::registry::{Tool, ToolRegistry};
use crate::score::{self, Ranking};
use crate::text::words::{self, Kind};
use crate::text::{english, verbs};

/// The score that counts as a match, on the scale of the scorers that ship. With TF-IDF, one telling word
/// of a tool's name earns about 0.4, and one in its parameters about half of that.
const GOOD: f32 = 0.25;
/// Below this, a query's subjects are not even mentioned by any tool.
const MENTIONED: f32 = 0.1;
/// The best tools whose words are compared with the query's.
const COMPARED: usize = 5;

pub(super) struct Ranked {
    pub scores: Vec<f32>,
    /// Why TF-IDF stood in for the host's scorer.
    pub fallback: Option<Error>,
    /// The best tools are worth loading.
    pub fits: bool,
    pub corrected: Option<String>,
}

/// Scores `query` as it stands, and also with its typos corrected if some tool then fits.
pub(super) fn rank(access: &Access<'_>, query: &str) -> Ranked {
    let ranking = access.ranking();
    let (mut scores, fallback) = ranking.score(query);
    let is_lexical = ranking.ranker.is_lexical() || fallback.is_some();
    let fits = if is_lexical { by_words } else { by_scorer }(access, &ranking, query, &scores);
    let corrected = typos::correct(access, query, |tool| [tool.id().as_str(), ""]).or_else(|| {
        (!fits).then(|| typos::correct(access, query, |tool| [tool.title(), tool.summary()])).flatten()
    });
    // TF-IDF scores the correction, since a host that embeds texts itself has no vector for it.
    let corrected =
        corrected.filter(|it| it.is_sure || !fits).map(|it| (ranking.lexical_scores(&it.text), it));
    let Some((better, corrected)) =
        corrected.filter(|(better, it)| by_words(access, &ranking, &it.text, better))
    else {
        return Ranked { scores, fallback, fits, corrected: None };
    };
    scores.iter_mut().zip(better).for_each(|(score, better)| *score = score.max(better));
    Ranked { scores, fallback, fits: corrected.is_sure, corrected: Some(corrected.text) }
}

/// Whether the host's scorer, or else the query's words, vouch for some listed tool.
fn by_scorer(access: &Access<'_>, ranking: &Ranking<'_>, query: &str, scores: &[f32]) -> bool {
    // A scorer without a calibration may score on any scale, so whatever it finds counts.
    let enough = if ranking.ranker.scorer.calibration().is_some() { GOOD } else { f32::MIN_POSITIVE };
    ranking.lexical.visibility().best(scores) >= enough
        || by_words(access, ranking, query, &ranking.lexical_scores(query))
}

/// Whether a listed tool fits by its words, which `scores` has weighed.
fn by_words(access: &Access<'_>, ranking: &Ranking<'_>, query: &str, scores: &[f32]) -> bool {
    // Words that most tools have earn little, yet a tool that is about all of them fits.
    let asked = words::content_stems(query);
    let has_every_word = |&(tool, _): &(usize, f32)| {
        let own = purpose(access.gate.registry(), &access.tools()[tool]);
        asked.iter().all(|stem| own.contains(stem))
    };
    (ranking.lexical.visibility().best(scores) >= GOOD && knows_subject(ranking, query))
        || score::top(scores, COMPARED, |tool| access.lists(tool)).iter().any(has_every_word)
}

/// A shared verb alone is no match: `delete_file` does not serve "delete alarm".
fn knows_subject(ranking: &Ranking<'_>, query: &str) -> bool {
    let is_verb = |piece: &&str| {
        let mut is_verb = false;
        words::each(piece, |word, kind| is_verb = kind == Kind::Content && names_no_subject(word));
        is_verb && piece.chars().all(char::is_alphabetic)
    };
    let (verbs, subjects): (Vec<_>, Vec<_>) = query.split_whitespace().partition(is_verb);
    let subjects = subjects.join(" ");
    verbs.is_empty()
        || words::content_stems(&subjects).is_empty()
        || ranking.lexical.visibility().best(&ranking.lexical_scores(&subjects)) >= MENTIONED
}

pub(super) fn names_no_subject(word: &str) -> bool {
    english::is_vague(word) || verbs::meaning(&words::stem(word)).is_some()
}

/// The stems of the texts that say what a tool is for.
fn purpose(registry: &ToolRegistry, tool: &Tool) -> BTreeSet<String> {
    let server = crate::text::head(registry.server_description(tool.id().server()), 1_000);
    [tool.id().as_str(), tool.title(), tool.summary(), server]
        .into_iter()
        .flat_map(words::content_stems)
        .collect()
}
