//! The tools' vectors, which a scorer and all its clones share.

use std::collections::HashMap;
use std::sync::Arc;

use super::Vector;
use crate::error::{Error, Result};
use crate::score::vectors::TextKey;

/// Vectors kept after their tools have gone, since a server that drops out tends to come back.
const SPARE: usize = 4096;

/// The vectors of tools' texts.
#[derive(Default)]
pub(super) struct ToolVectors {
    entries: HashMap<TextKey, Stored>,
    indexings: u64,
}

struct Stored {
    vector: Vector,
    /// The last indexing during which an index held it. Until one has, its registry may still be on its way, so it stays.
    last_used: Option<u64>,
}

impl ToolVectors {
    pub fn get(&self, key: &TextKey) -> Option<&Vector> {
        self.entries.get(key).map(|entry| &entry.vector)
    }

    pub fn iter(&self) -> impl Iterator<Item = (TextKey, Vector)> {
        self.entries.iter().map(|(key, entry)| (*key, entry.vector.clone()))
    }

    /// Adds all of `vectors` or none.
    pub fn add(&mut self, vectors: impl Iterator<Item = (TextKey, Vector)>) -> Result<()> {
        let mut dimensions = self.entries.values().next().map(|entry| entry.vector.len());
        let checked = vectors.map(|(key, vector)| {
            let expected = *dimensions.get_or_insert(vector.len());
            Ok((key, Stored { vector: unit(vector, expected)?, last_used: None }))
        });
        let checked = checked.collect::<Result<Vec<_>>>()?;
        for (key, entry) in checked {
            // An index may hold the old vector, and is known by its count of references.
            self.entries.entry(key).or_insert(entry);
        }
        Ok(())
    }

    /// Notes that an index has taken up `keys`, and forgets the oldest vectors that no index holds.
    pub fn settle(&mut self, keys: impl Iterator<Item = TextKey>) {
        self.indexings += 1;
        for key in keys {
            self.entries.entry(key).and_modify(|entry| entry.last_used = Some(self.indexings));
        }
        let mut spare = Vec::new();
        for (key, entry) in &mut self.entries {
            match &mut entry.last_used {
                Some(last_used) if Arc::strong_count(&entry.vector) > 1 => *last_used = self.indexings,
                Some(last_used) => spare.push((*last_used, *key)),
                None => {}
            }
        }
        spare.sort_unstable();
        for (_, key) in spare.iter().rev().skip(SPARE) {
            self.entries.remove(key);
        }
    }
}

/// `vector` at length 1. One that is already so keeps its bits, so that saving and loading changes no score.
pub(super) fn unit(vector: Vector, dimensions: usize) -> Result<Vector> {
    if vector.len() != dimensions {
        return Err(Error::scorer(format!(
            "a vector has {} dimensions where the others have {dimensions}; embed tools and queries with one model",
            vector.len()
        )));
    }
    let norm = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if !norm.is_finite() || vector.is_empty() {
        return Err(Error::scorer("a vector is empty or holds NaN or infinity; check the embedder's output"));
    }
    // Models built on word lists answer unknown words with zeros, which match nothing.
    if norm == 0.0 || (norm - 1.0).abs() < 1e-6 {
        return Ok(vector);
    }
    Ok(vector.iter().map(|&value| (f64::from(value) / norm) as f32).collect())
}
