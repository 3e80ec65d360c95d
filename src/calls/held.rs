//! Calls that are kept whole, with their arguments: those that await confirmation, and those that may be running.

use std::collections::BTreeMap;

use super::Call;

#[derive(Clone, Debug, Default)]
pub(crate) struct HeldCalls {
    /// By number, each with the bytes that it takes in a save.
    calls: BTreeMap<u64, (Call, usize)>,
    bytes: usize,
}

impl HeldCalls {
    pub fn insert(&mut self, call: Call) {
        self.remove(call.0.number);
        let size = call.0.saved_bytes();
        self.bytes += size;
        self.calls.insert(call.0.number, (call, size));
    }

    pub fn remove(&mut self, number: u64) {
        self.bytes -= self.calls.remove(&number).map_or(0, |(_, size)| size);
    }

    pub fn get(&self, number: u64) -> Option<&Call> {
        self.calls.get(&number).map(|(call, _)| call)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Call> {
        self.calls.values().map(|(call, _)| call)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn drop_oldest_while(&mut self, is_too_much: impl Fn(&Self) -> bool) {
        while is_too_much(self)
            && let Some((_, (_, size))) = self.calls.pop_first()
        {
            self.bytes -= size;
        }
    }
}

impl FromIterator<Call> for HeldCalls {
    fn from_iter<I: IntoIterator<Item = Call>>(calls: I) -> Self {
        let mut held = Self::default();
        calls.into_iter().for_each(|call| held.insert(call));
        held
    }
}
