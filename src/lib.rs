//! Shows a model only the tools that it needs and may use.

#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::unreachable,
        clippy::todo,
        clippy::unimplemented,
        clippy::string_slice,
        clippy::indexing_slicing
    )
)]

mod error;
mod json;
pub mod limits;
#[cfg(any(feature = "audit", feature = "eval"))]
mod suite;
mod text;

#[cfg(feature = "audit")]
pub mod audit;
#[cfg(feature = "eval")]
pub mod eval;
pub mod event;
pub mod gate;
pub mod loader;
pub mod registry;
pub mod score;
#[cfg(feature = "script")]
pub mod script;
pub mod stub;
pub mod wire;

pub use error::{Error, ErrorKind};
pub use event::Outcome;
pub use gate::{Agent, Gate};
pub use loader::{LazyLoader, Verdict};
pub use registry::{Tool, ToolId, ToolRegistry};
pub use score::IntentScorer;
pub use wire::{Delivery, Dialect, Reply, ToolCall};
