//! Scoring by the cosine between vectors, from any source.

mod cache;
mod embedder;
mod representation;

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use lru::LruCache;
use ndarray::ArrayView1;

use self::cache::ToolVectors;
pub use self::embedder::Embedder;
use super::vectors::TextKey;
use super::{Calibration, IntentScorer, Query, Vectors};
use crate::error::{Error, ErrorKind, Result};
use crate::lock;
use crate::registry::{PerServer, Tool, ToolRegistry};
use crate::text;

const DEFAULT_QUERY_CACHE: usize = 2048;
/// The cosines that score 0 and 1 unless the host says otherwise. A score is then the
/// cosine itself, which is what the paper's threshold refers to.
const COSINE_RANGE: (f32, f32) = (0.0, 1.0);

type Vector = Arc<[f32]>;

/// Scores by meaning: the cosine between the vectors of a text and of each tool.
///
/// Clones share their vectors, so keep one to [save](Self::vectors) what a gate has embedded.
///
/// ```
/// use serde_json::json;
/// use tool_attention::score::{Embedder, EmbeddingScorer};
/// use tool_attention::{Agent, Error, Gate, ToolRegistry};
///
/// struct Topics;
/// impl Embedder for Topics {
///     fn model(&self) -> &str {
///         "topics-1"
///     }
///     fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
///         let about = |text: &str, words: [&str; 2]| f32::from(words.iter().any(|word| text.contains(word)));
///         Ok(texts.iter().map(|t| vec![about(t, ["forecast", "umbrella"]), about(t, ["pay", "owe"])]).collect())
///     }
/// }
///
/// let tools = json!([{"name": "forecast"}, {"name": "pay"}]);
/// let registry = ToolRegistry::builder().server("home", &tools)?.build()?;
/// let gate = Gate::builder(registry).scorer(EmbeddingScorer::new(Topics)).build()?;
/// assert_eq!(gate.rank(&Agent::new(), "do I need an umbrella?", 1)[0].0.id(), &"home/forecast");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct EmbeddingScorer {
    embedder: Option<Arc<dyn Embedder>>,
    model: Arc<str>,
    query_prefix: Arc<str>,
    tool_prefix: Arc<str>,
    max_chars: usize,
    cosine_range: (f32, f32),
    english_only: bool,
    progress: Option<Arc<dyn Fn(usize, usize) + Send + Sync>>,
    /// Only indexing locks it. Scoring reads `rows`.
    store: Arc<Mutex<ToolVectors>>,
    /// The vectors of recent queries, since the gate scores the same message again after each tool result.
    recent: Arc<Mutex<Option<LruCache<TextKey, Vector>>>>,
    /// A setting that changes the tools' texts empties it.
    rows: Arc<PerServer<Rows>>,
}

/// Each vector of each tool of one server, with the tool's place on the server.
type Rows = Box<[(usize, Vector)]>;

/// One of a tool's texts, as the model gets it.
struct ToolText {
    /// The tool's place on its server.
    tool: usize,
    key: TextKey,
    text: String,
}

impl EmbeddingScorer {
    /// A scorer that calls `embedder` for each vector that it lacks.
    pub fn new(embedder: impl Embedder) -> Self {
        let scorer = Self::without_embedder(embedder.model()).max_chars(embedder.max_chars());
        Self { english_only: embedder.is_english_only(), embedder: Some(Arc::new(embedder)), ..scorer }
    }

    /// A scorer whose vectors the host computes with `model`, typically by awaiting a remote service.
    ///
    /// Before indexing, embed [`tool_texts_to_embed`](Self::tool_texts_to_embed) and call
    /// [`add_vectors`](Self::add_vectors). Before a request, embed [`Gate::texts_to_embed`](crate::Gate::texts_to_embed)
    /// and call [`Gate::with_vectors`](crate::Gate::with_vectors).
    pub fn without_embedder(model: &str) -> Self {
        Self {
            embedder: None,
            model: model.into(),
            query_prefix: "".into(),
            tool_prefix: "".into(),
            max_chars: embedder::DEFAULT_MAX_CHARS,
            cosine_range: COSINE_RANGE,
            english_only: false,
            progress: None,
            store: Arc::default(),
            recent: Arc::new(NonZero::new(DEFAULT_QUERY_CACHE).map(LruCache::sparse).into()),
            rows: Arc::default(),
        }
    }

    /// Starts each query and each tool's text with what the model was trained on: for e5, `"query: "` and `"passage: "`.
    #[must_use]
    pub fn prefixes(self, query: &str, tool: &str) -> Self {
        Self { query_prefix: query.into(), tool_prefix: tool.into(), rows: Arc::default(), ..self }
    }

    /// Cuts each text to this many characters, prefix included. A tool keeps its start, and a query both its ends.
    /// The default is the [embedder's limit](Embedder::max_chars), or 2,000.
    #[must_use]
    pub fn max_chars(self, max_chars: usize) -> Self {
        Self { max_chars, rows: Arc::default(), ..self }
    }

    /// Sets the cosines that score 0 and 1, for a model such as e5 whose cosines all lie close together.
    #[must_use]
    pub fn cosine_range(self, unrelated: f32, identical: f32) -> Self {
        Self { cosine_range: (unrelated, identical), ..self }
    }

    /// Says whether the model reads only English, so that a [`Hybrid`](super::Hybrid) trusts it little on
    /// other scripts. The default is [what the embedder says](Embedder::is_english_only), or false.
    #[must_use]
    pub fn english_only(self, english_only: bool) -> Self {
        Self { english_only, ..self }
    }

    /// Keeps at most this many query vectors, in place of 2,048. Zero keeps none.
    #[must_use]
    pub fn query_cache(self, vectors: usize) -> Self {
        Self { recent: Arc::new(NonZero::new(vectors).map(LruCache::sparse).into()), ..self }
    }

    /// Calls `report` with the texts embedded so far and their total: when indexing has any to embed, and after each batch.
    #[must_use]
    pub fn progress(self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// The name that this scorer's vectors are saved under.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The texts of `registry` that have no vector yet.
    pub fn tool_texts_to_embed(&self, registry: &ToolRegistry) -> Vec<String> {
        let texts: Vec<_> = registry.by_server().flat_map(|tools| self.texts(tools)).collect();
        self.unknown(texts.iter()).into_iter().map(|unknown| unknown.text.clone()).collect()
    }

    /// Takes tool vectors that the host computed or saved. A text that has a vector keeps it.
    ///
    /// # Errors
    /// If they come from another model, differ in size, or are not finite. None is then taken.
    pub fn add_vectors(&self, vectors: Vectors) -> Result<()> {
        self.ensure_same_model(&vectors)?;
        lock(&self.store).add(vectors.entries.into_iter())
    }

    /// Every tool vector that this scorer and its clones hold, for saving. Queries are not among them.
    pub fn vectors(&self) -> Vectors {
        Vectors { model: self.model.to_string(), entries: lock(&self.store).iter().collect() }
    }

    /// Those of [`vectors`](Self::vectors) that `registry` uses, so that a saved file does not grow for ever.
    pub fn vectors_for(&self, registry: &ToolRegistry) -> Vectors {
        let used: HashSet<_> =
            registry.by_server().flat_map(|tools| self.texts(tools)).map(|text| text.key).collect();
        let mut vectors = self.vectors();
        vectors.entries.retain(|key, _| used.contains(key));
        vectors
    }

    /// The size of the vectors, once any tool is indexed.
    fn dimensions(&self) -> Option<usize> {
        self.rows.registry().tools().first()?;
        Some(self.rows.get(0).first()?.1.len())
    }

    fn ensure_same_model(&self, vectors: &Vectors) -> Result<()> {
        match vectors.model() {
            Some(model) if model != self.model() => Err(Error::scorer(format!(
                "these vectors come from `{}`, and the scorer uses `{}`; discard them and embed again",
                text::excerpt(model, 200),
                self.model
            ))),
            _ => Ok(()),
        }
    }

    fn validate(&self) -> Result<()> {
        let (low, high) = self.cosine_range;
        let problem = if !(low.is_finite() && high.is_finite() && low < high) {
            format!("the cosine range {low} to {high} must be finite and rise")
        } else if self.room(&self.query_prefix).min(self.room(&self.tool_prefix)) == 0 {
            format!("a limit of {} characters leaves no room for text after the prefix", self.max_chars)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Configuration, problem))
    }

    fn room(&self, prefix: &str) -> usize {
        self.max_chars.saturating_sub(prefix.chars().count())
    }

    /// The texts of one server's tools.
    fn texts(&self, tools: &[Tool]) -> Vec<ToolText> {
        let room = self.room(&self.tool_prefix);
        let mut texts = Vec::with_capacity(tools.len());
        for (position, tool) in tools.iter().enumerate() {
            for text in representation::tool_texts(tool).filter(|text| !text.trim().is_empty()) {
                let text = format!("{}{}", self.tool_prefix, first_chars(&text, room));
                texts.push(ToolText { tool: position, key: TextKey::of(&text), text });
            }
        }
        texts
    }

    /// The texts without a vector, each text once.
    fn unknown<'a>(&self, texts: impl Iterator<Item = &'a ToolText>) -> Vec<&'a ToolText> {
        let store = lock(&self.store);
        let mut seen = HashSet::new();
        texts.filter(|text| store.get(&text.key).is_none() && seen.insert(text.key)).collect()
    }

    /// Stores each batch as it comes, so that a failure loses no finished work.
    fn embed(&self, texts: &[&ToolText]) -> Result<()> {
        let Some(embedder) = &self.embedder else {
            return Err(Error::scorer(format!(
                "{} tool texts have no vector; embed `EmbeddingScorer::tool_texts_to_embed` and pass the result to `add_vectors` first",
                texts.len()
            )));
        };
        let report = |done| self.progress.iter().for_each(|report| report(done, texts.len()));
        let mut done = 0;
        report(done);
        for batch in texts.chunks(embedder.max_batch().max(1)) {
            let vectors = embedder.embed(&batch.iter().map(|unknown| &*unknown.text).collect::<Vec<_>>())?;
            if vectors.len() != batch.len() {
                return Err(embedder::miscounted(batch.len(), vectors.len()));
            }
            let keys = batch.iter().map(|text| text.key);
            lock(&self.store).add(keys.zip(vectors.into_iter().map(Vector::from)))?;
            done += batch.len();
            report(done);
        }
        Ok(())
    }

    /// What the model gets for `text`, unless there is nothing to compare.
    fn query_text(&self, text: &str) -> Option<String> {
        let (text, room) = (text.trim(), self.room(&self.query_prefix));
        if text.is_empty() || self.dimensions().is_none() {
            return None;
        }
        if first_chars(text, room).len() == text.len() {
            return Some(format!("{}{text}", self.query_prefix));
        }
        // A question stands before or after what was pasted, seldom inside it.
        let (start, end) = (first_chars(text, room / 2), last_chars(text, room.saturating_sub(1) / 2));
        Some(format!("{}{start}\n{end}", self.query_prefix))
    }

    fn query_vector(&self, text: &str, supplied: Option<&Vectors>, dimensions: usize) -> Result<Vector> {
        let key = TextKey::of(text);
        supplied.map_or(Ok(()), |vectors| self.ensure_same_model(vectors))?;
        let cached = || lock(&self.recent).as_mut()?.get(&key).cloned();
        let vector = if let Some(vector) = supplied.and_then(|vectors| vectors.entries.get(&key)) {
            vector.clone()
        } else if let Some(vector) = cached() {
            return cache::unit(vector, dimensions);
        } else if let Some(embedder) = &self.embedder {
            embedder.embed_query(text)?.into()
        } else {
            return Err(Error::scorer(
                "a query has no vector; embed each of `texts_to_embed` and pass the result to `Gate::with_vectors`",
            ));
        };
        let vector = cache::unit(vector, dimensions)?;
        lock(&self.recent).as_mut().and_then(|recent| recent.put(key, vector.clone()));
        Ok(vector)
    }
}

impl IntentScorer for EmbeddingScorer {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>> {
        self.validate()?;
        // An unchanged server keeps its rows, so its texts are not needed.
        let servers = self.rows.kept_in(registry).zip(registry.by_server());
        let by_server: Vec<_> = servers
            .map(|(kept, tools)| if kept.is_some() { Vec::new() } else { self.texts(tools) })
            .collect();
        let texts = || by_server.iter().flatten();
        // Another thread's indexing may drop a spare vector meanwhile, so look again after embedding.
        loop {
            let unknown = self.unknown(texts());
            if !unknown.is_empty() {
                self.embed(&unknown)?;
            }
            let mut store = lock(&self.store);
            let row = |text: &ToolText| Some((text.tool, store.get(&text.key)?.clone()));
            if texts().all(|text| store.get(&text.key).is_some()) {
                let rows_of = |server: usize| by_server[server].iter().filter_map(row).collect();
                let rows = Arc::new(self.rows.for_registry(registry, rows_of));
                store.settle(texts().map(|text| text.key));
                return Ok(Box::new(Self { rows, ..self.clone() }));
            }
        }
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>> {
        let registry = self.rows.registry();
        let mut scores = vec![0.0_f32; registry.tools().len()];
        let (Some(text), Some(dimensions)) = (self.query_text(query.text()), self.dimensions()) else {
            return Ok(scores);
        };
        let asked = self.query_vector(&text, query.vectors(), dimensions)?;
        if asked.iter().all(|&value| value == 0.0) {
            return Ok(scores);
        }
        let asked = ArrayView1::from(&*asked);
        let (unrelated, identical) = self.cosine_range;
        for server in query.visibility(scores.len()).servers(registry) {
            let start = registry.positions_of(server).start;
            for (place, vector) in self.rows.get(server) {
                let cosine = ArrayView1::from(&**vector).dot(&asked);
                let score = ((cosine - unrelated) / (identical - unrelated)).clamp(0.0, 1.0);
                scores[start + place] = score.max(scores[start + place]);
            }
        }
        Ok(scores)
    }

    fn confidence(&self, query: &Query<'_>) -> f32 {
        representation::confidence(text::head(query.text(), self.max_chars), self.english_only)
    }

    fn calibration(&self) -> Option<Calibration> {
        Some(Calibration::built_in(include_str!("../weights/embedding.json")))
    }

    fn texts_to_embed(&self, text: &str) -> Vec<String> {
        // Looking a vector up also keeps it for the request that follows.
        let cached = |text: &str| lock(&self.recent).as_mut()?.get(&TextKey::of(text)).cloned();
        self.query_text(text).filter(|text| cached(text).is_none()).into_iter().collect()
    }
}

debug_fields!(EmbeddingScorer, |scorer| model: scorer.model);

fn first_chars(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| text.split_at(end).0)
}

fn last_chars(text: &str, chars: usize) -> &str {
    let start = text.char_indices().rev().take(chars).last().map_or(text.len(), |(start, _)| start);
    text.split_at(start).1
}
