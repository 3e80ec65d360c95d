use std::path::PathBuf;
use std::{fs, thread};

use ort::environment::Environment;
use tokenizers::Tokenizer;

use super::pool::Pool;
use super::session::Recipe;
use super::{OnnxEmbedder, Pooling, folder, runtime};
use crate::error::{Error, ErrorKind, Result};

/// Sessions cost memory, and more than this seldom run at once.
const MAX_DEFAULT_SESSIONS: usize = 8;
/// Room for a model's opening and closing marks and a word or two.
const MIN_TOKENS: usize = 8;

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
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            weights: None,
            pooling: None,
            max_tokens: 256,
            sessions: None,
            indexing_threads: 1,
            library: None,
            environment: None,
        }
    }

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
        let mut tokenizer = Tokenizer::from_bytes(vocabulary.trim_start_matches('\u{feff}'))
            .map_err(|cause| folder::unreadable(&path, cause))?;
        // Many files pad every text to a fixed length, which multiplies the time of a short one.
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(|cause| folder::unreadable(&path, cause))?;
        let digest =
            folder::digest(&vocabulary, &weights).map_err(|cause| folder::unreadable(&weights, cause))?;

        let environment =
            self.environment.map_or_else(|| runtime::environment(self.library.as_deref()), Ok)?;
        let recipe = Recipe::new(environment, weights);
        let session = recipe.open()?;
        let pooling = match self.pooling {
            None if session.pools_itself() => None,
            None => Some(folder::pooling(&self.folder)?.unwrap_or(Pooling::Mean)),
            chosen => chosen,
        };
        let cores = || thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_SESSIONS);
        let embedder = OnnxEmbedder {
            model: format!("onnx-{digest:016x}-{}-{}", pooling.map_or("own", Pooling::name), self.max_tokens),
            tokenizer,
            pooling,
            max_tokens: self.max_tokens,
            indexing_threads: self.indexing_threads,
            sessions: Pool::new(session, self.sessions.unwrap_or_else(|| cores().max(self.indexing_threads))),
            recipe,
        };
        embedder.embed_one("ready", 1)?;
        Ok(embedder)
    }
}
