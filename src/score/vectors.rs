use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, ErrorKind, Result};
use crate::json;

const MAGIC: &[u8; 8] = b"TAVECTOR";
const VERSION: u32 = 1;
const WHAT: &str = "the vector file";

/// Stands for a text, so that no cache or file holds the text itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TextKey(pub [u8; 16]);

impl TextKey {
    /// A cryptographic digest, since a server that could forge a collision would borrow another tool's vector.
    pub fn of(text: &str) -> Self {
        Self(*hmac_sha256::Hash::hash(text.as_bytes()).first_chunk().expect("a digest has 32 bytes"))
    }
}

/// Embedding vectors by text: what a host computed itself, or what a scorer has cached.
/// It keeps a digest of each text, not the text.
///
/// ```
/// use tool_attention::score::Vectors;
///
/// let texts = ["refund my order", "where is my parcel?"];
/// let computed = [vec![0.6, 0.8], vec![1.0, 0.0]];
/// let vectors: Vectors = texts.into_iter().zip(computed).collect();
///
/// let reopened = Vectors::from_bytes(&vectors.to_bytes())?;
/// assert_eq!(reopened.get("refund my order"), Some(&[0.6, 0.8][..]));
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Vectors {
    pub(super) model: String,
    pub(super) entries: BTreeMap<TextKey, Arc<[f32]>>,
}

impl Vectors {
    /// No vectors.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the vector of `text`, which must be exactly the text that was asked for. Any length of
    /// vector is taken here; the scorer normalises it and checks its size.
    pub fn insert(&mut self, text: impl AsRef<str>, vector: Vec<f32>) {
        self.entries.insert(TextKey::of(text.as_ref()), vector.into());
    }

    /// The vector of `text`.
    pub fn get(&self, text: &str) -> Option<&[f32]> {
        self.entries.get(&TextKey::of(text)).map(|vector| &**vector)
    }

    /// The number of vectors.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no vectors.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The model that made these vectors, if they came from a scorer.
    pub fn model(&self) -> Option<&str> {
        Some(self.model.as_str()).filter(|model| !model.is_empty())
    }

    /// The saved form. Equal contents give equal bytes on every platform.
    pub fn to_bytes(&self) -> Vec<u8> {
        let length = |length: usize| (length as u64).to_le_bytes();
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(length(self.model.len()));
        bytes.extend(self.model.as_bytes());
        bytes.reserve(self.entries.values().map(|vector| 24 + 4 * vector.len()).sum::<usize>() + 8);
        for (key, vector) in &self.entries {
            bytes.extend(key.0);
            bytes.extend(length(vector.len()));
            bytes.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// Opens what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    /// If the bytes are damaged, or come from a newer release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = |cause| json::damaged(WHAT, format!("{cause}; delete it and index again"));
        let cut_short = || damaged("it is cut short");
        let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| {
            Error::new(ErrorKind::Format, "this is not a vector file that `Vectors::to_bytes` wrote")
        })?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        json::ensure_version(WHAT, u32::from_le_bytes(*version), VERSION)?;
        let (body, checksum) = rest.split_last_chunk().ok_or_else(cut_short)?;
        if bytes.strip_suffix(checksum).map(xxh3_64) != Some(u64::from_le_bytes(*checksum)) {
            return Err(damaged("its checksum does not match"));
        }
        Self::parse(body).ok_or_else(cut_short)
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let (model, mut rest) = split_counted(body, 1)?;
        let mut entries = BTreeMap::new();
        while !rest.is_empty() {
            let (key, after_key) = rest.split_first_chunk()?;
            let (values, after_values) = split_counted(after_key, 4)?;
            entries
                .insert(TextKey(*key), values.as_chunks().0.iter().map(|v| f32::from_le_bytes(*v)).collect());
            rest = after_values;
        }
        Some(Self { model: str::from_utf8(model).ok()?.to_owned(), entries })
    }
}

/// Splits off a count and that many items of `width` bytes.
fn split_counted(bytes: &[u8], width: usize) -> Option<(&[u8], &[u8])> {
    let (count, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u64::from_le_bytes(*count)).ok()?.checked_mul(width)?)
}

impl<T: AsRef<str>> FromIterator<(T, Vec<f32>)> for Vectors {
    fn from_iter<I: IntoIterator<Item = (T, Vec<f32>)>>(pairs: I) -> Self {
        let mut vectors = Self::new();
        pairs.into_iter().for_each(|(text, vector)| vectors.insert(text, vector));
        vectors
    }
}

debug_fields!(Vectors, |vectors| model: vectors.model(), len: vectors.len());
