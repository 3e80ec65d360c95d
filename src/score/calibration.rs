/// Weights that turn the signals in a conversation into the chance that a tool is needed.
#[derive(Clone, Debug)]
pub struct Calibration;
