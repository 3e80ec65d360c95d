//! How well each tool fits some text, and how likely a conversation is to need it.

mod calibration;
mod conversation;
mod english;
mod links;
mod predict;
mod ranker;
mod request;
mod scorer;
mod tfidf;
mod usage;
mod vectors;
pub(crate) mod words;

pub use calibration::Calibration;
pub use conversation::Conversation;
pub(crate) use conversation::Move;
pub(crate) use predict::{Prediction, Predictor};
pub(crate) use ranker::{Ranker, Scores, top};
pub use scorer::{IntentScorer, Query};
pub use tfidf::TfIdf;
pub use usage::Usage;
pub use vectors::Vectors;
