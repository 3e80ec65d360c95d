//! The forms in which a model reads a tool: signature, definition and stub, and the index that lists many.

mod definition;
mod hint;
pub(crate) mod index;
pub(crate) mod legend;
mod notation;
mod signature;
pub mod stub;
mod tree;

use crate::registry::{Signature, Tool};

impl Tool {
    pub(crate) fn signature(&self) -> &Signature {
        self.forms().signature.get_or_init(|| signature::write(self))
    }

    /// The whole definition on one line, in the notation of signatures where that can express it.
    pub(crate) fn compact_definition(&self) -> &str {
        let write = || definition::compact(self).unwrap_or_else(|| definition::json(self)).into();
        self.forms().definition.get_or_init(write)
    }
}
