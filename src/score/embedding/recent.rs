//! Query vectors, kept because the gate scores the same message again after each tool result.

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use super::{Vector, lock};
use crate::score::vectors::Key;

/// Few enough that each holds a conversation's texts, and enough that callers rarely meet.
const SHARDS: usize = 16;

pub(super) struct Recent {
    shards: Vec<Mutex<Shard>>,
    generation: usize,
}

/// When `young` fills it replaces `old`, so what is in use stays without a list to maintain.
#[derive(Default)]
struct Shard {
    young: HashMap<Key, Vector>,
    old: HashMap<Key, Vector>,
}

impl Recent {
    pub fn new(capacity: usize) -> Self {
        let shards = (capacity / 64).clamp(1, SHARDS);
        Self { shards: (0..shards).map(|_| Mutex::default()).collect(), generation: capacity / shards / 2 }
    }

    pub fn get(&self, key: Key) -> Option<Vector> {
        let mut shard = lock(self.shard(key)?);
        if let Some(vector) = shard.young.get(&key) {
            return Some(vector.clone());
        }
        let vector = shard.old.remove(&key)?;
        shard.insert(key, vector.clone(), self.generation);
        Some(vector)
    }

    pub fn insert(&self, key: Key, vector: Vector) {
        if let Some(shard) = self.shard(key) {
            lock(shard).insert(key, vector, self.generation);
        }
    }

    fn shard(&self, Key([first, ..]): Key) -> Option<&Mutex<Shard>> {
        self.shards.get(usize::from(first) % self.shards.len()).filter(|_| self.generation > 0)
    }
}

impl Shard {
    fn insert(&mut self, key: Key, vector: Vector, generation: usize) {
        if self.young.len() >= generation && !self.young.contains_key(&key) {
            self.old = mem::take(&mut self.young);
        }
        self.young.insert(key, vector);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_capacity_and_keeps_what_is_in_use() {
        for capacity in [8, 100, 2048] {
            let recent = Recent::new(capacity);
            recent.insert(Key::of("in use"), [1.0].into());
            for other in 0..3 * capacity {
                recent.insert(Key::of(&other.to_string()), [0.0].into());
                assert!(recent.get(Key::of("in use")).is_some());
            }
            let sizes = recent.shards.iter().map(lock).map(|shard| shard.young.len() + shard.old.len());
            assert!((capacity / 2..=capacity).contains(&sizes.sum()));
        }
    }
}
