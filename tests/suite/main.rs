//! The integration tests, in one binary so that they link once.

#[cfg(feature = "embedding")]
mod embedding;
#[cfg(feature = "hub")]
mod hub;
#[cfg(feature = "load-dynamic")]
mod onnx;
mod scoring;
#[cfg(feature = "script")]
mod script;
mod stub;
mod vectors;
