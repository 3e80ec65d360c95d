//! What one conversation has been shown, and the check on its calls.

mod batches;
mod builder;
mod check;
mod history;
mod host_tools;
mod lazy_loader;
mod options;
mod plan;
mod prepare;
mod preview;
pub(crate) mod prompt;
mod report;
mod results;
mod save;
mod search;
pub(crate) mod shown;

pub use batches::{Batch, Batches, Round};
pub use builder::LoaderBuilder;
pub use lazy_loader::LazyLoader;
pub use prepare::{Prepared, Step};
pub use preview::Request;
pub use report::Report;

pub use crate::calls::{Approval, Call, ConfirmationReason, Remember, Verdict};
pub use crate::event::Recording;
pub use crate::render::Phrase;
