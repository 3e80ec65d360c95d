//! A local embedding model, run by ONNX Runtime.

pub(super) mod folder;
mod pool;
mod runtime;

use std::path::PathBuf;
use std::time::SystemTime;
use std::{fs, thread};

use ort::environment::Environment;
use ort::session::Session;
use tokenizers::Tokenizer;

use self::pool::Pool;
use super::Embedder;
use crate::error::{Error, ErrorKind, Result};

/// More than prose needs, so the token limit binds first and the tokenizer's work is still bounded.
const CHARS_PER_TOKEN: usize = 8;
/// Sessions cost memory, and more than this seldom run at once.
const MAX_DEFAULT_SESSIONS: usize = 8;
/// Room for a model's opening and closing marks and a word or two.
const MIN_TOKENS: usize = 8;

/// Embeds text in this process, with a sentence encoder in ONNX format.
///
/// ```no_run
/// use tool_attention::score::{EmbeddingScorer, OnnxEmbedder};
/// use tool_attention::{Gate, ToolRegistry};
///
/// # let registry = ToolRegistry::default();
/// let embedder = OnnxEmbedder::load("models/all-MiniLM-L6-v2")?;
/// let gate = Gate::builder(registry).scorer(EmbeddingScorer::new(embedder)).build()?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
pub struct OnnxEmbedder {
    model: String,
    tokenizer: Tokenizer,
    /// `None` where the model pools by itself.
    pooling: Option<Pooling>,
    max_tokens: usize,
    indexing_threads: usize,
    sessions: Pool<Session>,
    // What it takes to open another session.
    environment: Environment,
    weights: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

/// How a model's token vectors become the vector of a text. Its model card says which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pooling {
    /// The mean over all tokens: MiniLM, mpnet, e5.
    Mean,
    /// The first token, also called CLS: bge, Arctic.
    First,
    /// The last token: models built on a decoder.
    Last,
}

impl OnnxEmbedder {
    /// Loads a folder that holds `tokenizer.json` and `onnx/model_quantized.onnx` or `onnx/model.onnx`.
    ///
    /// # Errors
    /// As for [`OnnxBuilder::load`].
    pub fn load(folder: impl Into<PathBuf>) -> Result<Self> {
        Self::builder(folder).load()
    }

    /// Starts to load a folder with settings of your choice.
    pub fn builder(folder: impl Into<PathBuf>) -> OnnxBuilder {
        OnnxBuilder {
            folder: folder.into(),
            weights: None,
            pooling: None,
            max_tokens: 256,
            sessions: None,
            indexing_threads: 1,
            library: None,
            environment: None,
        }
    }

    /// A text that is too long keeps its start and its last `ending` tokens, of which one is the closing mark.
    fn embed_one(&self, text: &str, ending: usize) -> Result<Vec<f32>> {
        let encoding = self.tokenizer.encode_fast(text, true);
        let encoding = encoding.map_err(|cause| Error::scorer(format!("the tokenizer failed: {cause}")))?;
        let mut tokens: Vec<_> = encoding.get_ids().iter().copied().map(i64::from).collect();
        if tokens.len() > self.max_tokens {
            tokens.drain(self.max_tokens - ending..tokens.len() - ending);
        }
        self.sessions.with(|| self.reopen(), |session| runtime::run(session, &tokens, self.pooling))
    }

    /// Another session, unless the file has been replaced: its vectors would not fit the first one's.
    fn reopen(&self) -> Option<Session> {
        (folder::stamp(&self.weights) == self.stamp)
            .then(|| runtime::open(&self.environment, &self.weights).ok())?
    }

    fn embed_each(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        texts.iter().map(|text| self.embed_one(text, 1)).collect()
    }
}

impl Embedder for OnnxEmbedder {
    fn model(&self) -> &str {
        &self.model
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let mut shares = texts.chunks(texts.len().div_ceil(self.indexing_threads).max(1));
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || self.embed_each(share));
            let helpers: Vec<_> = shares.map(|share| (share, spawn(share))).collect();
            let mut vectors = self.embed_each(own)?;
            for (share, helper) in helpers {
                vectors.extend(match helper {
                    Ok(helper) => {
                        helper.join().map_err(|_| Error::scorer("an embedding thread panicked"))??
                    }
                    Err(_) => self.embed_each(share)?,
                });
            }
            Ok(vectors)
        })
    }

    fn embed_query(&self, text: &str) -> Result<Vec<f32>> {
        self.embed_one(text, self.max_tokens / 2)
    }

    fn max_batch(&self) -> usize {
        self.indexing_threads.saturating_mul(32)
    }

    fn max_chars(&self) -> usize {
        self.max_tokens.saturating_mul(CHARS_PER_TOKEN)
    }

    /// A vocabulary that has room for English function words, and is too small for many languages.
    fn is_english_only(&self) -> bool {
        const SMALLEST_MULTILINGUAL: usize = 64_000;
        let spellings = ["although", "▁although", "Ġalthough"];
        self.tokenizer.get_vocab_size(false) < SMALLEST_MULTILINGUAL
            && spellings.iter().any(|token| self.tokenizer.token_to_id(token).is_some())
    }
}

debug_fields!(OnnxEmbedder, |embedder| model: embedder.model);

/// Configures an [`OnnxEmbedder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct OnnxBuilder {
    folder: PathBuf,
    weights: Option<PathBuf>,
    pooling: Option<Pooling>,
    max_tokens: usize,
    sessions: Option<usize>,
    indexing_threads: usize,
    library: Option<PathBuf>,
    environment: Option<Environment>,
}

impl OnnxBuilder {
    /// Runs this ONNX file of the folder. The default is `model_quantized.onnx`, or else `model.onnx`, in `onnx/` or at the top.
    pub fn weights(self, file: impl Into<PathBuf>) -> Self {
        Self { weights: Some(file.into()), ..self }
    }

    /// Sets how token vectors become one. The default is the model's own `sentence_embedding` output,
    /// or else what `1_Pooling/config.json` says, or else the mean.
    pub fn pooling(self, pooling: Pooling) -> Self {
        Self { pooling: Some(pooling), ..self }
    }

    /// Reads at most this many tokens of a text, in place of 256.
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Lets this many callers embed at once. The default is one for each core, up to eight.
    /// Each session holds a copy of the model, and is opened only when all others are busy.
    pub fn sessions(self, sessions: usize) -> Self {
        Self { sessions: Some(sessions), ..self }
    }

    /// Embeds tools on this many threads, each with a [session](Self::sessions). By default no thread is started.
    pub fn indexing_threads(self, threads: usize) -> Self {
        Self { indexing_threads: threads, ..self }
    }

    /// Loads ONNX Runtime from this shared library, in place of `ORT_DYLIB_PATH`. A process keeps the first that loads.
    #[cfg(feature = "load-dynamic")]
    pub fn library(self, path: impl Into<PathBuf>) -> Self {
        Self { library: Some(path.into()), ..self }
    }

    /// Runs in the host's environment. A process can make only one, so a program that uses ort itself must pass it here.
    ///
    /// Needs the feature `unstable-ort`. The type follows the version of ort that this crate pins, so any release may change it.
    #[cfg(feature = "unstable-ort")]
    pub fn environment(self, environment: Environment) -> Self {
        Self { environment: Some(environment), ..self }
    }

    /// Loads the model, and tries it on one text.
    ///
    /// # Errors
    /// If ONNX Runtime or one of the files is missing or unusable, or the model does not embed text.
    pub fn load(self) -> Result<OnnxEmbedder> {
        if self.max_tokens < MIN_TOKENS || self.sessions == Some(0) || self.indexing_threads == 0 {
            let message = format!(
                "`max_tokens` must be at least {MIN_TOKENS}, and `sessions` and `indexing_threads` at least 1"
            );
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        let weights = folder::weights(&self.folder, self.weights.as_deref())?;
        let path = self.folder.join(folder::TOKENIZER);
        let vocabulary = fs::read_to_string(&path).map_err(|cause| folder::unreadable(&path, cause))?;
        let unreadable = |cause| folder::unreadable(&path, cause);
        let mut tokenizer =
            Tokenizer::from_bytes(vocabulary.trim_start_matches('\u{feff}')).map_err(unreadable)?;
        // Many files pad every text to a fixed length, which multiplies the time of a short one.
        tokenizer.with_padding(None).with_truncation(None).map_err(unreadable)?;
        let digest =
            folder::digest(&vocabulary, &weights).map_err(|cause| folder::unreadable(&weights, cause))?;

        let environment =
            self.environment.map_or_else(|| runtime::environment(self.library.as_deref()), Ok)?;
        let stamp = folder::stamp(&weights);
        let session = runtime::open(&environment, &weights)?;
        let pooling = match self.pooling {
            None if session.outputs().iter().any(|output| output.name() == runtime::POOLED_OUTPUT) => None,
            None => Some(folder::pooling(&self.folder)?.unwrap_or(Pooling::Mean)),
            chosen => chosen,
        };
        let pooled_by = pooling.map_or("own".into(), |pooling| format!("{pooling:?}").to_lowercase());
        let cores = || thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_SESSIONS);
        let embedder = OnnxEmbedder {
            model: format!("onnx-{digest:016x}-{pooled_by}-{}", self.max_tokens),
            tokenizer,
            pooling,
            max_tokens: self.max_tokens,
            indexing_threads: self.indexing_threads,
            sessions: Pool::new(session, self.sessions.unwrap_or_else(|| cores().max(self.indexing_threads))),
            environment,
            weights,
            stamp,
        };
        embedder.embed_one("ready", 1)?;
        Ok(embedder)
    }
}
