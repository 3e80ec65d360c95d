//! Long results: the model gets a short form, and reads on with one tool.

mod cut;
mod kept;
mod pairing;
mod read;
mod settings;
mod short;
mod store;

use std::borrow::Cow;
use std::fmt;

use self::read::Read;
pub(crate) use self::read::{READ_DESCRIPTION, READ_TOOL, read_tool};
pub use self::settings::LongResults;
pub(crate) use self::store::Results;
use crate::wire::{Digest, FRAME_OPEN};

/// The model's name for a result. It is a digest of the text, since call ids can repeat, and it is looked up only
/// among one conversation's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Handle(u64);

impl Handle {
    /// Twelve hexadecimal digits are few to copy, and too many to collide by chance.
    pub fn of(text: Digest) -> Self {
        Self(text.0 >> 16)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let digits = text.trim().strip_prefix('r').and_then(|digits| u64::from_str_radix(digits, 16).ok());
        digits.map(Self).ok_or("`result` must be the handle that ends a partial result")
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{:012x}", self.0)
    }
}

/// A part of a result in which no tag can open or close an entry, and a sentence that says so if it had any.
/// A tag that already has backslashes gets one more, so the change can be undone.
fn inert(part: &str) -> (Cow<'_, str>, &'static str) {
    let name = FRAME_OPEN.trim().trim_start_matches('<');
    let (mut inert, mut copied) = (String::new(), 0);
    for (at, _) in part.match_indices(name) {
        let before = part.split_at(at).0;
        let opening = before.strip_suffix('/').unwrap_or(before).trim_end_matches('\\');
        if opening.ends_with('<') {
            inert.extend([opening.split_at(copied).1, "\\"]);
            copied = opening.len();
        }
    }
    if inert.is_empty() {
        return (part.into(), "");
    }
    ((inert + part.split_at(copied).1).into(), " A backslash was added to each tool-update tag.")
}
