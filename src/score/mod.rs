//! How well each tool fits some text, and how likely a conversation is to need it.

mod description;
#[cfg(feature = "embedding")]
mod embedding;
#[cfg(feature = "hub")]
mod hub;
mod hybrid;
mod learned;
mod links;
#[cfg(feature = "onnx")]
mod onnx;
mod positions;
mod ranker;
mod scorer;
mod tfidf;
mod top;
mod usage;
mod vectors;
mod visibility;

#[cfg(feature = "embedding")]
pub use embedding::{Embedder, EmbeddingScorer};
#[cfg(feature = "hub")]
pub use hub::Hub;
pub use hybrid::Hybrid;
#[cfg(feature = "onnx")]
pub use onnx::{OnnxBuilder, OnnxEmbedder, Pooling};
pub(crate) use positions::update;
pub(crate) use ranker::{Ranker, Ranking};
pub use scorer::{IntentScorer, Query};
pub use tfidf::TfIdf;
pub(crate) use tfidf::View;
pub(crate) use top::top;
pub use usage::Usage;
pub use vectors::Vectors;
pub(crate) use visibility::Visibility;

pub use crate::predict::{Calibration, Conversation};
pub(crate) use crate::predict::{Move, Prediction, Predictor};

/// No lock in this module guards an invariant that a panic could break.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
