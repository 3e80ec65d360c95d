//! How well each tool fits some text, and how likely a conversation is to need it.

mod calibration;
mod conversation;
mod description;
#[cfg(feature = "embedding")]
mod embedding;
mod english;
#[cfg(feature = "hub")]
mod hub;
mod hybrid;
mod learned;
mod links;
#[cfg(feature = "onnx")]
mod onnx;
mod predict;
mod ranker;
mod request;
mod scorer;
mod tfidf;
mod top;
mod usage;
mod vectors;
pub(crate) mod words;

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
#[cfg(feature = "eval")]
pub(crate) use predict::sheet;
pub(crate) use predict::{Prediction, Predictor};
pub(crate) use ranker::{Ranker, Ranking};
pub use scorer::{IntentScorer, Query};
pub use tfidf::TfIdf;
pub(crate) use top::top;
pub use usage::Usage;
pub use vectors::Vectors;
