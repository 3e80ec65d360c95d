//! The integration tests, in one binary so that they link once.

mod arguments;
#[cfg(feature = "audit")]
mod audit;
mod batches;
#[cfg(feature = "eval")]
mod calibrating;
mod call_rules;
mod calls;
mod confirmations;
mod dialects;
#[cfg(feature = "embedding")]
mod embedding;
mod events;
mod histories;
mod history_play;
mod host;
mod host_tools;
#[cfg(feature = "hub")]
mod hub;
mod lasting;
mod long_results;
#[cfg(feature = "load-dynamic")]
mod onnx;
mod policy;
mod prediction;
mod prefix;
mod random_play;
mod registry;
mod replies;
mod round_trips;
mod saved_conversations;
mod saved_version_3;
mod saves;
mod schemas;
mod scoring;
#[cfg(feature = "script")]
mod script;
mod search;
mod selection;
mod session;
mod signatures;
mod small_model;
mod stub;
#[cfg(any(feature = "audit", feature = "eval"))]
mod suites;
mod tenants;
mod typed_host;
mod vectors;
mod wire;
