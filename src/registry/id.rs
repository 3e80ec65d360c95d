use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::text;

/// The longest name that every provider accepts.
const WIRE_NAME_BYTES: usize = 64;
const HASH_BYTES: usize = 6;

/// A tool's id, `server/tool`. Server names hold no slash, so the first slash splits it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolId(Arc<str>);

impl ToolId {
    pub(crate) fn new(server: &str, name: &str) -> Self {
        Self(format!("{server}/{name}").into())
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        self.0.split_once('/').map_or("", |(server, _)| server)
    }

    /// The tool's name as its server knows it.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// `server__tool` where that is legal and splits in only one way, else a readable form with
    /// a hash. It depends on the id alone, so no other tool's arrival can change it. Hashed names
    /// never hold `__`, so no server can pick a plain name that equals one.
    pub(crate) fn wire_name(&self) -> String {
        let (server, name) = (self.server(), self.name());
        let plain = format!("{server}__{name}");
        if is_wire_name(&plain) && !server.contains("__") && !server.ends_with('_') {
            return plain;
        }
        let words = |part: &str| {
            let words = part.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
        };
        let room = WIRE_NAME_BYTES - 2 * HASH_BYTES - 2;
        let (server, name) = (words(server), words(name));
        // The tool's name says more than the server's, so the server gives way first.
        let server = text::head(&server, room.saturating_sub(name.len() + 1).max(12));
        let readable = words(text::head(&format!("{server}_{name}"), room));
        let hashed = format!("{readable}_{}", self.short_hash());
        if is_wire_name(&hashed) { hashed } else { format!("_{hashed}") }
    }

    /// The digits that end a hashed name.
    pub(crate) fn short_hash(&self) -> String {
        text::hex(&hmac_sha256::Hash::hash(self.0.as_bytes())[..HASH_BYTES])
    }
}

/// Whether every provider accepts `name` as a tool's name.
pub(crate) fn is_wire_name(name: &str) -> bool {
    name.len() <= WIRE_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

impl From<&str> for ToolId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl AsRef<str> for ToolId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for ToolId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl PartialEq<str> for ToolId {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for ToolId {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ToolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
