//! Shows a model only the tools that it needs and may use, keeps the provider's prompt cache intact,
//! and checks the calls that come back.
//!
//! ```
//! use serde_json::json;
//! use tool_attention::score::Conversation;
//! use tool_attention::{Agent, Gate, ToolRegistry};
//!
//! let tools = json!([
//!     {"name": "track_parcel", "description": "Find where a parcel is."},
//!     {"name": "buy_label", "description": "Buy a shipping label."},
//!     {"name": "book_pickup", "description": "Book a courier."},
//! ]);
//! let gate = Gate::new(ToolRegistry::builder().server("post", &tools)?.build()?);
//!
//! let selection = gate.select(&Agent::new(), &Conversation::new().user("Where is my parcel?"))?;
//! assert_eq!(selection.tools().next().unwrap().id(), "post/track_parcel");
//! # Ok::<(), tool_attention::Error>(())
//! ```
//!
//! # The four parts
//!
//! | part | lives | job |
//! |---|---|---|
//! | [`ToolRegistry`] | shared | Every tool, as a summary, as a signature and in full. |
//! | [`IntentScorer`] | shared | How well each tool fits some text. [`score`] has the ones that ship. |
//! | [`Gate`] | shared | What may be shown, what is worth loading, and what may run. [`gate::Policy`] sets the rules. |
//! | [`LazyLoader`] | one for each conversation | What this conversation has been shown, and where each entry went. |
//!
//! # The loop
//!
//! The host keeps its history, sends its requests and runs its tools. Around each request:
//!
//! 1. [`LazyLoader::prepare`] adds the tools to the request's body. Without a provider's JSON, use [`LazyLoader::step`].
//! 2. [`LazyLoader::receive`] takes the provider's whole response, and returns its [`Batches`].
//! 3. [`Batches::advance`] hands out each [`Batch`]: calls to run, one to confirm, or one of the host's own.
//! 4. [`Batch::Done`] has the messages to store.
//!
//! The README has this loop as a whole program. A framework that dispatches calls itself uses [`LazyLoader::check`] and
//! [`LazyLoader::record_call`]. A host that sees calls but no messages uses a [`Session`] instead.
//!
//! # What holds
//!
//! - Every path asks the same policy, and no score overrides it. To the model, a tool outside the scopes does not exist.
//! - Each request starts with the one before it. Where that cannot be, the [report](loader::Report::prefix_break) says why.
//! - The same input gives the same bytes, in any process.
//! - Every decision has a [reason](gate::Reason), for hidden tools too.
//! - The core does no I/O, and input past the [`limits`] is refused.

#![cfg_attr(docsrs, feature(doc_cfg))]
// An index or an `expect` states an invariant of the crate's own. No input may reach one that fails.
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::panic,
        clippy::unreachable,
        clippy::todo,
        clippy::unimplemented,
        clippy::string_slice
    )
)]

#[macro_use]
mod debug;
mod bounds;
mod calls;
mod error;
mod event_queue;
mod json;
pub mod limits;
mod mcp_result;
mod predict;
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
mod render;
mod results;
mod saved;
pub mod score;
#[cfg(feature = "script")]
pub mod script;
mod session;
pub mod wire;

pub use error::{Error, ErrorKind};
pub use event::Outcome;
pub use gate::{Agent, Gate, Policy};
pub use loader::{Batch, Batches, Call, LazyLoader, Verdict};
pub use registry::{Tool, ToolId, ToolRegistry};
pub use render::stub;
pub use results::LongResults;
pub use score::IntentScorer;
pub use session::Session;
pub use wire::{Delivery, Dialect, Reply, ToolCall};

#[cfg(doctest)]
mod manual;

/// For a mutex that guards no invariant that a panic could break.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
