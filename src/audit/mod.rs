//! Says which tools to remove, and which to merge.

pub use crate::suite::{Step, Suite, Task, Turn};
