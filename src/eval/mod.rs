//! Measures the gate on your own catalogue and conversations.

mod suite;

pub use suite::{Step, Suite, Task, Turn};
