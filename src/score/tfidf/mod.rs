//! Scoring by shared words. A tool is a document, and a term is the stem of a word.

mod corpus;
mod fields;
mod index;
mod search;
mod segment;
mod server;
mod view;

use std::any::Any;
use std::sync::Arc;

use self::corpus::{Corpus, Hits, Part, Run};
pub(super) use self::fields::TextField;
use self::index::LexicalIndex;
use self::search::TermSearch;
use self::segment::SegmentBuilder;
pub(crate) use self::view::View;
use super::{Hybrid, IntentScorer, Query, Visibility};
use crate::error::Error;
use crate::registry::ToolRegistry;
use crate::text::bounded::bound;
use crate::text::words::{self, Kind};

/// Scores by the words that a text shares with a tool. It needs no model, and is the default.
///
/// A text that shares no word with a tool, or with one that needs it, scores 0. One telling word
/// of a tool's name scores about 0.4, in a catalogue of any size.
///
/// ```
/// use serde_json::json;
/// use tool_attention::score::{Query, TfIdf};
/// use tool_attention::{IntentScorer, ToolRegistry};
///
/// let tools = json!([{"name": "exportPDFReport"}, {"name": "sendInvoice"}]);
/// let scorer = TfIdf::new().index(&ToolRegistry::builder().server("books", &tools)?.build()?)?;
///
/// let scores = scorer.score(&Query::new("I need the reports as PDFs"))?;
/// assert!(scores[0] > 0.4 && scores[1] == 0.0);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct TfIdf {
    index: Arc<LexicalIndex>,
}

impl TfIdf {
    /// A scorer that has indexed nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// This scorer for another registry. Servers that are unchanged are not read again.
    pub(super) fn for_registry(&self, registry: &ToolRegistry) -> Self {
        Self { index: Arc::new(self.index.for_registry(registry)) }
    }

    /// As [`for_registry`](Self::for_registry), unless one of `scorers` holds that index already.
    pub(super) fn beside(&self, scorers: &[Arc<dyn IntentScorer>], registry: &ToolRegistry) -> Self {
        // A host's scorer may have indexed some other registry.
        let fits = |held: &&Self| held.tools() == registry.tools().len();
        let held = scorers.iter().filter_map(|scorer| Self::within(&**scorer)).find(fits);
        held.cloned().unwrap_or_else(|| self.for_registry(registry))
    }

    /// The index that `scorer` holds, if it is TF-IDF or a hybrid.
    pub(super) fn within(scorer: &dyn IntentScorer) -> Option<&Self> {
        let scorer: &dyn Any = scorer;
        scorer.downcast_ref().or_else(|| scorer.downcast_ref::<Hybrid>().map(|hybrid| &hybrid.lexical))
    }

    pub(super) fn tools(&self) -> usize {
        self.index.registry().tools().len()
    }

    pub(super) fn view(&self, visibility: Visibility) -> View<'_> {
        View::new(&self.index, visibility)
    }

    /// Calls `work` with this index as the agent behind `query` meets it.
    pub(super) fn with_view<T>(&self, query: &Query<'_>, work: impl FnOnce(&View<'_>) -> T) -> T {
        match query.view {
            Some(view) if std::ptr::eq(view.index, &*self.index) => work(view),
            _ => work(&self.view(query.visibility(self.tools()))),
        }
    }

    /// Which tools have every term of `word`, as a whole term, in their text or their server's name.
    pub(crate) fn containing(&self, word: &str) -> Vec<bool> {
        let corpus = self.view(Visibility::all(self.tools())).corpus;
        let having = |word: &str| {
            let mut flags = vec![false; self.tools()];
            for (tool, _) in corpus.hits(&words::stem(word)).flat_map(Hits::each) {
                flags[tool] = true;
            }
            flags
        };
        let mut parts = words::filter_map(&bound(word), |word, kind| Some((word.to_owned(), kind)));
        let joined: String =
            parts.iter().filter(|(_, kind)| *kind != Kind::Joined).map(|(word, _)| &**word).collect();
        // Filler is indexed only in names, so it is required only where there is nothing else.
        let only_filler = parts.iter().all(|(_, kind)| *kind == Kind::Filler);
        parts.retain(|(_, kind)| *kind != Kind::Joined && (only_filler || *kind != Kind::Filler));
        let mut flags = vec![!parts.is_empty(); self.tools()];
        for (part, _) in &parts {
            flags.iter_mut().zip(having(part)).for_each(|(flag, has)| *flag &= has);
        }
        flags.iter_mut().zip(having(&joined)).for_each(|(flag, has)| *flag |= has);
        flags
    }
}

impl IntentScorer for TfIdf {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(self.for_registry(registry)))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        Ok(self.with_view(query, |view| view.scores(query.text())))
    }

    fn calibration(&self) -> Option<super::Calibration> {
        Some(super::Calibration::tfidf())
    }

    fn explain(&self, query: &Query<'_>, tool: usize) -> Vec<(String, f32)> {
        self.with_view(query, |view| {
            let of_tool = |scores: Vec<f32>| scores.get(tool).copied().unwrap_or_default();
            let score = of_tool(view.scores(query.text()));
            let own = of_tool(view.own_scores(query.text())).min(score);

            let mut shares = TermSearch::new(&view.corpus, query.text()).matches(tool);
            let total = shares.iter().map(|(_, value)| value).sum::<f32>().max(f32::MIN_POSITIVE);
            shares.iter_mut().for_each(|(_, value)| *value = own * *value / total);
            shares.push(("(needed by a better match)".into(), score - own));
            shares.retain(|(_, share)| *share > 0.0);
            shares.sort_by(|a, b| b.1.total_cmp(&a.1));
            shares
        })
    }
}

debug_fields!(TfIdf, |scorer| tools: scorer.tools());

/// The same scoring over learned requests in place of tools.
pub(super) struct RequestIndex(Part);

impl RequestIndex {
    /// A document for each list of requests.
    pub fn new<'a>(field: TextField, documents: impl Iterator<Item = Vec<&'a str>>) -> Self {
        let mut builder = SegmentBuilder::default();
        for requests in documents {
            builder.add(&requests.into_iter().map(|request| (field, request)).collect::<Vec<_>>());
        }
        let runs = vec![Run { documents: 0..builder.documents, position: 0 }];
        Self(Part { segment: Arc::new(builder.finish()), runs })
    }

    pub fn scores(&self, text: &str, visibility: &Visibility) -> Vec<f32> {
        let corpus = Corpus { parts: std::slice::from_ref(&self.0).into(), visibility: visibility.clone() };
        search::into_scores(TermSearch::new(&corpus, text).evidence())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scorer() -> TfIdf {
        let harbor = json!([{"name": "open_ticket", "description": "Start a ticket in the Bank of Mars"}]);
        let shop = json!([{"name": "cart_get", "description": "Works with GitHub"}, {"name": "turn_on"}]);
        let builder = ToolRegistry::builder().server("harbor-mcp", &harbor).unwrap();
        TfIdf::new().for_registry(&builder.server("shop", &shop).unwrap().build().unwrap())
    }

    #[test]
    fn a_required_word_matches_whole_terms_and_server_names() {
        let containing = |word| scorer().containing(word);
        for word in ["harbor", "Harbor-MCP", "harbormcp", "tickets", "openTicket", "bank-of-mars"] {
            assert_eq!(containing(word), [true, false, false], "{word}");
        }
        assert_eq!(containing("github"), [false, true, false]);
        assert_eq!(containing("on"), [false, false, true]);
        for word in ["art", "harb", "harbor-cart", "", "--"] {
            assert_eq!(containing(word), [false; 3], "{word}");
        }
    }
}
