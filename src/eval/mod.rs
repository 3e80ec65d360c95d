//! Measures the gate on your own catalogue and conversations.

mod rank;

pub use crate::suite::{Step, Suite, Task, Turn};
pub use rank::Recall;
mod replay;
pub use replay::{Measures, Replay};
