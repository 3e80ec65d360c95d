//! The forms in which a model reads a tool: summary, signature, definition and stub, and the index that lists many.

#[cfg(feature = "eval")]
mod coverage;
pub(crate) mod definition;
mod hint;
pub(crate) mod index;
mod notation;
mod signature;
pub mod stub;
pub(crate) mod summary;
#[cfg(test)]
mod tests;
mod tree;

use std::sync::OnceLock;

pub(crate) use signature::Signature;

use crate::registry::Tool;

/// A tool's forms, each written at its first use. Most tools of a large catalogue are never shown.
#[derive(Default)]
pub(crate) struct Cache(OnceLock<Box<Forms>>);

#[derive(Default)]
struct Forms {
    signature: OnceLock<Signature>,
    definition: OnceLock<Box<str>>,
}

impl Tool {
    pub(crate) fn signature(&self) -> &Signature {
        self.forms().signature.get_or_init(|| Signature::of(self))
    }

    /// The whole definition on one line, in the notation of signatures where that can express it.
    pub(crate) fn compact_definition(&self) -> &str {
        let write = || definition::compact(self).unwrap_or_else(|| definition::json(self)).into();
        self.forms().definition.get_or_init(write)
    }

    fn forms(&self) -> &Forms {
        self.render_cache().0.get_or_init(Box::default)
    }
}
