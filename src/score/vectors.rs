/// Vectors that the host computed itself, by text.
#[derive(Clone, Debug, Default)]
pub struct Vectors;
