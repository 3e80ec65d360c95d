//! A local embedding model, run by ONNX Runtime.

mod builder;
pub(super) mod folder;
mod pool;
mod runtime;
mod session;

use std::path::PathBuf;
use std::{fmt, thread};

use tokenizers::Tokenizer;

pub use builder::OnnxBuilder;
use pool::Pool;
use session::{Recipe, Session};

use super::Embedder;
use crate::error::{Error, Result};

/// More than prose needs, so the token limit binds first and the tokenizer's work is still bounded.
const CHARS_PER_TOKEN: usize = 8;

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
    recipe: Recipe,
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

impl Pooling {
    fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::First => "first",
            Self::Last => "last",
        }
    }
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
        OnnxBuilder::new(folder.into())
    }

    /// A text that is too long keeps its start and its last `ending` tokens, of which one is the closing mark.
    fn embed_one(&self, text: &str, ending: usize) -> Result<Vec<f32>> {
        let encoding = self.tokenizer.encode_fast(text, true);
        let encoding = encoding.map_err(|cause| Error::scorer(format!("the tokenizer failed: {cause}")))?;
        let mut tokens: Vec<_> = encoding.get_ids().iter().copied().map(i64::from).collect();
        if tokens.len() > self.max_tokens {
            tokens.drain(self.max_tokens - ending..tokens.len() - ending);
        }
        self.sessions.with(|| self.recipe.reopen(), |session| session.run(&tokens, self.pooling))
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

impl fmt::Debug for OnnxEmbedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnnxEmbedder").field("model", &self.model).finish_non_exhaustive()
    }
}
