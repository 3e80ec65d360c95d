//! Measures the gate on your own catalogue and conversations.

mod calibrate;
mod logistic;
mod threshold;

pub use crate::suite::{ExpectedCall, Suite, Task, Turn};
pub use calibrate::Calibrator;
pub use threshold::Threshold;
