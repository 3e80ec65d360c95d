use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

/// Answers that are each worked out at their first use, and shared between threads.
#[derive(Default)]
pub(super) struct Memo<K, V>(RwLock<BTreeMap<K, V>>);

impl<K: Ord, V: Clone> Memo<K, V> {
    pub fn get<Q: Ord + ToOwned<Owned = K> + ?Sized>(&self, question: &Q, work_out: impl FnOnce() -> V) -> V
    where
        K: Borrow<Q>,
    {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(question).cloned();
        known.unwrap_or_else(|| {
            let answer = work_out();
            let mut answers = self.0.write().unwrap_or_else(PoisonError::into_inner);
            answers.entry(question.to_owned()).or_insert(answer).clone()
        })
    }
}
