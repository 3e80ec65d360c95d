//! The versions of a saved loader. Each is plain structs that know no running loader, and migrates to the next.
//!
//! A version's structs are frozen once it is released. To change one, add a version with the new struct. A part that
//! is the same in several versions has one struct, in the newest.

pub(crate) mod v1;
pub(crate) mod v2;
pub(crate) mod v3;
