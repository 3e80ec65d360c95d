use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cache;

/// A fingerprint for noticing change, not for security. Saved loaders hold these, so the recipe is part of
/// their format. It is saved as text, since many JSON stores round 64-bit numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Digest(pub u64);

impl Digest {
    pub fn of_text(text: &str) -> Self {
        Self(xxh3_64(text.as_bytes()))
    }

    /// Covers what a model reads. Key order, null fields, cache markers, the spelling of a number,
    /// and whether plain text is wrapped in a block make no difference.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self(0),
            Value::Bool(flag) => Self(1 + u64::from(*flag)),
            Value::Number(number) => Self(3).then(Self(number.as_f64().unwrap_or_default().to_bits())),
            Value::String(text) => Self::of_text(text),
            Value::Array(items) => {
                let read = items.iter().filter(|item| item.get(cache::CACHE_POINT).is_none());
                read.fold(Self(4), |digest, item| digest.then(Self::of(item)))
            }
            Value::Object(map) => {
                let read =
                    map.iter().filter(|(key, item)| !item.is_null() && !cache::KEYS.contains(&key.as_str()));
                Self::of_fields(read.map(|(key, item)| match item {
                    Value::String(text) if key == "content" => {
                        let block =
                            Self::of_fields([("type", Self::of_text("text")), ("text", Self::of_text(text))]);
                        (key.as_str(), Self(4).then(block))
                    }
                    _ => (key.as_str(), Self::of(item)),
                }))
            }
        }
    }

    fn of_fields<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let hashes = fields.into_iter().map(|(key, item)| xxh3_64_with_seed(key.as_bytes(), item.0));
        Self(hashes.fold(5, u64::wrapping_add))
    }

    /// The chained digest of the first 0, 1, 2… of `digests`.
    pub fn chain(digests: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut chain = vec![Self::default()];
        digests.for_each(|digest| chain.push(chain[chain.len() - 1].then(digest)));
        chain
    }

    pub fn then(self, next: Self) -> Self {
        Self(xxh3_64_with_seed(&next.0.to_le_bytes(), self.0))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&hex, 16).map(Self)
    }
}
