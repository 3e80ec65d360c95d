//! Measures the gate on your own catalogue and conversations.

pub use crate::suite::{Step, Suite, Task, Turn};
