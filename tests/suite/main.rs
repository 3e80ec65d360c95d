//! The integration tests, in one binary so that they link once.

mod scoring;
#[cfg(feature = "script")]
mod script;
mod stub;
