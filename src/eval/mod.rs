//! Measures the gate on your own catalogue and conversations.

mod calibrate;
mod rank;

pub use crate::suite::{ExpectedCall, Suite, Task, Turn};
pub use calibrate::{Calibrator, Threshold};
pub use rank::Recall;
