//! How well each tool fits some text, and how likely a conversation is to need it.

pub(crate) mod calibration;
mod conversation;
#[cfg(feature = "embedding")]
mod embedding;
#[cfg(feature = "hub")]
mod hub;
mod hybrid;
mod learned;
mod links;
#[cfg(feature = "onnx")]
mod onnx;
mod ranker;
mod scorer;
mod tfidf;
mod usage;
mod vectors;
mod visibility;

pub use calibration::Calibration;
pub use conversation::Conversation;
pub(crate) use conversation::Move;
#[cfg(feature = "embedding")]
pub use embedding::{Embedder, EmbeddingScorer};
#[cfg(feature = "hub")]
pub use hub::Hub;
pub use hybrid::Hybrid;
#[cfg(feature = "onnx")]
pub use onnx::{OnnxBuilder, OnnxEmbedder, Pooling};
pub(crate) use ranker::{Ranker, Ranking};
pub use scorer::{IntentScorer, Query};
pub use tfidf::TfIdf;
pub(crate) use tfidf::View;
pub use usage::Usage;
pub use vectors::Vectors;
pub(crate) use visibility::{Visibility, top};
