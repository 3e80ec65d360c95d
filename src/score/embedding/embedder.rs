use std::sync::Arc;

use crate::error::Error;

pub(super) const DEFAULT_MAX_CHARS: usize = 2000;

/// A blocking source of vectors for an [`EmbeddingScorer`](super::EmbeddingScorer).
///
/// An async source does not implement this: see [`EmbeddingScorer::without_embedder`](super::EmbeddingScorer::without_embedder).
pub trait Embedder: Send + Sync + 'static {
    /// Names the model and every setting that changes its vectors. Saved vectors are tied to it.
    fn model(&self) -> &str;

    /// Returns a vector for each of these tools' texts, in order. They need not be normalised.
    ///
    /// # Errors
    /// If the model fails; see [`Error::scorer`].
    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error>;

    /// Returns the vector of a request or a search. Override it for a model that is told which kind of text it has.
    ///
    /// # Errors
    /// As for [`embed`](Self::embed).
    fn embed_query(&self, text: &str) -> Result<Vec<f32>, Error> {
        let vectors = self.embed(&[text])?;
        let [vector] = vectors.try_into().map_err(|vectors: Vec<_>| miscounted(1, vectors.len()))?;
        Ok(vector)
    }

    /// The most texts that one call may carry.
    fn max_batch(&self) -> usize {
        32
    }

    /// The most characters that one text may have.
    fn max_chars(&self) -> usize {
        DEFAULT_MAX_CHARS
    }

    /// Whether the model was trained on English alone.
    fn is_english_only(&self) -> bool {
        false
    }
}

impl<E: Embedder + ?Sized> Embedder for Arc<E> {
    fn model(&self) -> &str {
        (**self).model()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        (**self).embed(texts)
    }

    fn embed_query(&self, text: &str) -> Result<Vec<f32>, Error> {
        (**self).embed_query(text)
    }

    fn max_batch(&self) -> usize {
        (**self).max_batch()
    }

    fn max_chars(&self) -> usize {
        (**self).max_chars()
    }

    fn is_english_only(&self) -> bool {
        (**self).is_english_only()
    }
}

pub(super) fn miscounted(texts: usize, vectors: usize) -> Error {
    Error::scorer(format!(
        "the embedder returned {vectors} vectors for {texts} texts; it must return one for each, in order"
    ))
}
