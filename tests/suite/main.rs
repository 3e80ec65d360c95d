//! The integration tests, in one binary so that they link once.

#[cfg(feature = "embedding")]
mod embedding;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "load-dynamic")]
mod onnx;
mod arguments;
mod calls;
mod dialects;
mod events;
mod host;
mod lasting;
mod policy;
mod prefix;
mod random_play;
mod registry;
#[cfg(feature = "audit")]
mod audit;
mod scoring;
#[cfg(feature = "script")]
mod script;
mod search;
mod selection;
mod stub;
mod vectors;
