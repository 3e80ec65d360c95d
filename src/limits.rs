//! The sizes past which input is refused. Each lies far above real use.

use crate::error::{Error, ErrorKind, Result};

const MIB: usize = 1 << 20;

/// Tools in one registry.
pub const TOOLS: usize = 250_000;
/// Bytes of JSON in one registry, and in one catalogue file.
pub const CATALOGUE_BYTES: usize = 512 * MIB;
/// Bytes of JSON in one tool's definition. A larger tool is set aside.
pub const DEFINITION_BYTES: usize = MIB;
/// Levels of nesting in a definition, or in a call's arguments.
pub const DEPTH: usize = 64;
/// Values in an input schema once its `$ref`s are written out. A larger tool is set aside.
pub const EXPANDED_SCHEMA_VALUES: usize = 500_000;
/// Bytes in the name of a server or a tool, and in the name or the value of a label.
pub const NAME_BYTES: usize = 512;
/// Bytes in the model's search query.
pub const QUERY_BYTES: usize = 16 << 10;
/// Bytes of JSON in one call's arguments.
pub const ARGUMENT_BYTES: usize = 8 * MIB;
/// Values in one call's arguments or one definition. For the memory that they take, an object counts as 20 and an array as 4.
pub const JSON_VALUES: usize = 2_000_000;
/// Approvals that one loader remembers. With one more, the oldest is forgotten and its calls ask again.
pub const APPROVALS: usize = 256;
/// Bytes of JSON in the values of one remembered approval.
pub const APPROVAL_BYTES: usize = 4 << 10;
/// Bytes in all events of one streamed response. Each JSON value counts for 32, beside its text.
pub const STREAM_BYTES: usize = 256 * MIB;
/// Blocks, items and calls in one streamed response.
pub const STREAM_PARTS: usize = 10_000;
/// Bytes in a saved loader.
pub const SAVED_BYTES: usize = 64 * MIB;
/// Bytes in a policy file.
pub const POLICY_BYTES: usize = 32 * MIB;
/// Values in a policy file. For the memory that it takes, an object counts as 10.
pub const POLICY_VALUES: usize = 500_000;
/// Labels on one loader's events.
pub const LABELS: usize = 32;
/// Bytes in one line of an event log.
pub const EVENT_BYTES: usize = 64 * MIB;

pub(crate) fn ensure(what: &str, size: usize, limit: usize, unit: &str) -> Result<()> {
    if size > limit {
        let message = format!("{what} has {size} {unit}; the limit is {limit}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}
