//! The tokens that providers reported on one day, kept apart by model so that they can be priced later.

use std::collections::BTreeMap;

use crate::event::{MODEL_LABEL, UsageEvent};
use crate::limits::{LABELS, NAME_BYTES};
use crate::text;
use crate::wire::TokenUsage;

/// What one day keeps apart. A label such as `conversation` would otherwise grow with the log.
pub(super) const VALUES: usize = 10_000;
pub(super) const MODELS: usize = 256;

/// Tokens, summed over responses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub responses: u64,
    pub billed: TokenUsage,
    pub ungated: TokenUsage,
    pub expected_cache_read: u64,
    pub shortfall: u64,
    pub missed_responses: u64,
    /// What would have been billed with every expected hit.
    pub as_expected: TokenUsage,
}

impl Sums {
    fn of(usage: &UsageEvent) -> Self {
        let billed = usage.billed;
        let expected = usage.expected_cache_read.min(billed.input());
        let shortfall = expected.saturating_sub(billed.cache_read);
        // A provider that bills writes has written again what it did not find.
        let rewritten = shortfall.min(billed.cache_write);
        let as_expected = TokenUsage {
            uncached: billed.uncached.saturating_sub(shortfall - rewritten),
            cache_read: billed.cache_read + shortfall,
            cache_write: billed.cache_write - rewritten,
            cache_write_long: billed.cache_write_long.min(billed.cache_write - rewritten),
            output: billed.output,
        };
        Self {
            responses: 1,
            billed,
            ungated: usage.ungated,
            expected_cache_read: expected,
            shortfall,
            missed_responses: u64::from(shortfall > expected / 2),
            as_expected,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        let tokens = |own: TokenUsage, other: TokenUsage| TokenUsage {
            uncached: operation(own.uncached, other.uncached),
            cache_read: operation(own.cache_read, other.cache_read),
            cache_write: operation(own.cache_write, other.cache_write),
            cache_write_long: operation(own.cache_write_long, other.cache_write_long),
            output: operation(own.output, other.output),
        };
        *self = Self {
            responses: operation(self.responses, other.responses),
            billed: tokens(self.billed, other.billed),
            ungated: tokens(self.ungated, other.ungated),
            expected_cache_read: operation(self.expected_cache_read, other.expected_cache_read),
            shortfall: operation(self.shortfall, other.shortfall),
            missed_responses: operation(self.missed_responses, other.missed_responses),
            as_expected: tokens(self.as_expected, other.as_expected),
        };
    }
}

/// `None` stands for events without the label `model`.
pub(super) type ByModel = BTreeMap<Option<String>, Sums>;

#[derive(Default)]
pub(in crate::audit) struct DaySums {
    pub(super) total: ByModel,
    /// By label, and then by value and model.
    pub(super) labels: BTreeMap<String, BTreeMap<(String, Option<String>), Sums>>,
    /// The responses that lost a label to one of the bounds.
    pub(super) overflow: u64,
}

/// Whether `map` has `key`, or room for it.
fn admits<K: Ord, V>(map: &BTreeMap<K, V>, key: &K, bound: usize) -> bool {
    map.len() < bound || map.contains_key(key)
}

impl DaySums {
    pub(in crate::audit) fn observe(&mut self, labels: &BTreeMap<String, String>, usage: &UsageEvent) {
        let short = |text: &String| text::excerpt(text, NAME_BYTES).into_owned();
        let (sums, model) = (Sums::of(usage), labels.get(MODEL_LABEL).map(short));
        let mut fits = admits(&self.total, &model, MODELS);
        let model = model.filter(|_| fits);
        self.total.entry(model.clone()).or_default().add(&sums);
        for (label, value) in labels {
            let (label, key) = (short(label), (short(value), model.clone()));
            let values = admits(&self.labels, &label, LABELS).then(|| self.labels.entry(label).or_default());
            match values.filter(|values| admits(values, &key, VALUES)) {
                Some(values) => values.entry(key).or_default().add(&sums),
                None => fits = false,
            }
        }
        self.overflow += u64::from(!fits);
    }

    /// The day's sums for each value of `label`, with those of all other responses under `None`.
    pub(super) fn by_value(&self, label: &str) -> BTreeMap<Option<&str>, ByModel> {
        let (mut values, mut rest) = (BTreeMap::<_, ByModel>::new(), self.total.clone());
        for ((value, model), sums) in self.labels.get(label).into_iter().flatten() {
            values.entry(Some(value.as_str())).or_default().insert(model.clone(), *sums);
            rest.entry(model.clone()).or_default().combine(sums, u64::saturating_sub);
        }
        rest.retain(|_, sums| sums.responses > 0);
        values.extend((!rest.is_empty()).then_some((None, rest)));
        values
    }
}
