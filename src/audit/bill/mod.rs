//! What the providers billed, what the gate saved, and how often the cache was missed.

mod prices;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Days};
pub use prices::{ModelPrices, PriceList};
use serde::Serialize;

use crate::event::{MODEL_LABEL, UsageEvent};
use crate::limits::{LABELS, NAME_BYTES};
use crate::text;
use crate::wire::TokenUsage;

/// The unpriced models that a warning names.
const NAMED_MODELS: usize = 5;
/// What one day keeps apart. A label such as `conversation` would otherwise grow with the log.
const VALUES: usize = 10_000;
const MODELS: usize = 256;

/// The [usage events](crate::event::UsageEvent) of one window, summed and priced.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bill {
    /// All responses.
    pub total: Spend,
    /// Each day that has a response, by its date in UTC, such as `2026-03-01`.
    pub days: BTreeMap<String, Spend>,
    /// For each label, its values in order. The last item is that of the responses without the label, if there are any.
    pub labels: BTreeMap<String, Vec<LabelBill>>,
    /// What makes the bill incomplete, such as a model without prices.
    pub warnings: Vec<String>,
}

/// The responses with one value of a label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LabelBill {
    /// The label's value. `None` stands for the responses without the label.
    pub value: Option<String>,
    /// All of these responses.
    pub total: Spend,
    /// Each day that has one of them, by its date in UTC.
    pub days: BTreeMap<String, Spend>,
}

/// The tokens and the cost of some responses.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spend {
    /// The responses whose usage the host recorded.
    pub responses: u64,
    /// The tokens that the provider reported.
    pub billed: TokenUsage,
    /// An estimate of the tokens with every permitted tool sent.
    pub ungated: TokenUsage,
    /// The input tokens that repeated the conversation's previous request, and so should have come from the cache.
    pub expected_cache_read: u64,
    /// The expected tokens that did not come from the cache. One response's surplus does not offset another's lack.
    pub shortfall: u64,
    /// The responses that read less than half of the expected tokens from the cache.
    pub missed_responses: u64,
    /// The cost, unless one of the responses' models has no prices.
    pub cost: Option<Cost>,
}

/// Amounts in the currency of the [`PriceList`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// What the reported tokens cost.
    pub billed: f64,
    /// An estimate of how much more it would cost to send every permitted tool. It is negative if the gate costs more.
    pub saving: f64,
    /// The part of `billed` that the expected cache hits would have spared.
    pub shortfall: f64,
}

/// Tokens, summed over responses.
#[derive(Clone, Default)]
struct Sums {
    /// Without a cost, until it is priced.
    spend: Spend,
    /// What would have been billed with every expected hit.
    as_expected: TokenUsage,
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
        let spend = Spend {
            responses: 1,
            billed,
            ungated: usage.ungated,
            expected_cache_read: expected,
            shortfall,
            missed_responses: u64::from(shortfall > expected / 2),
            cost: None,
        };
        Self { spend, as_expected }
    }

    fn add(&mut self, other: &Self) {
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
        self.as_expected = tokens(self.as_expected, other.as_expected);
        let (own, other) = (&mut self.spend, &other.spend);
        own.responses = operation(own.responses, other.responses);
        own.billed = tokens(own.billed, other.billed);
        own.ungated = tokens(own.ungated, other.ungated);
        own.expected_cache_read = operation(own.expected_cache_read, other.expected_cache_read);
        own.shortfall = operation(own.shortfall, other.shortfall);
        own.missed_responses = operation(own.missed_responses, other.missed_responses);
    }
}

/// `None` stands for events without the label `model`.
type ByModel = BTreeMap<Option<String>, Sums>;

/// The tokens that providers reported on one day, kept apart by model so that they can be priced later.
#[derive(Default)]
pub(super) struct DaySums {
    total: ByModel,
    /// By label, and then by value and model.
    labels: BTreeMap<String, BTreeMap<(String, Option<String>), Sums>>,
    /// The responses that lost a label to one of the bounds.
    overflow: u64,
}

/// Whether `map` has `key`, or room for it.
fn admits<K: Ord, V>(map: &BTreeMap<K, V>, key: &K, bound: usize) -> bool {
    map.len() < bound || map.contains_key(key)
}

impl DaySums {
    pub(super) fn observe(&mut self, labels: &BTreeMap<String, String>, usage: &UsageEvent) {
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
    fn by_value(&self, label: &str) -> BTreeMap<Option<&str>, ByModel> {
        let (mut values, mut rest) = (BTreeMap::<_, ByModel>::new(), self.total.clone());
        for ((value, model), sums) in self.labels.get(label).into_iter().flatten() {
            values.entry(Some(value.as_str())).or_default().insert(model.clone(), sums.clone());
            rest.entry(model.clone()).or_default().combine(sums, u64::saturating_sub);
        }
        rest.retain(|_, sums| sums.spend.responses > 0);
        values.extend((!rest.is_empty()).then_some((None, rest)));
        values
    }
}

/// `days` are counted from 1970.
pub(super) fn bill(days: &[(u64, &DaySums)], prices: &PriceList) -> Bill {
    let names: BTreeSet<_> = days.iter().flat_map(|(_, sums)| sums.labels.keys()).collect();
    let by_value = |label: &String| {
        let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (day, sums) in days {
            for (value, by_model) in sums.by_value(label) {
                values.entry((value.is_none(), value)).or_default().push((*day, by_model));
            }
        }
        let bills = values.into_iter().map(|((_, value), days)| {
            let (total, days) = spend_by_day(days.iter().map(|(day, by_model)| (*day, by_model)), prices);
            LabelBill { value: value.map(str::to_owned), total, days }
        });
        (label.clone(), bills.collect())
    };
    let labels = names.into_iter().map(by_value).collect();
    let (total, by_day) = spend_by_day(days.iter().map(|(day, sums)| (*day, &sums.total)), prices);
    Bill { total, days: by_day, labels, warnings: warnings(days, prices) }
}

fn spend_by_day<'a>(
    days: impl Iterator<Item = (u64, &'a ByModel)> + Clone,
    prices: &PriceList,
) -> (Spend, BTreeMap<String, Spend>) {
    let total = spend(days.clone().flat_map(|(_, by_model)| by_model), prices);
    let active = days.filter(|(_, by_model)| !by_model.is_empty());
    (total, active.map(|(day, by_model)| (date(day), spend(by_model, prices))).collect())
}

fn spend<'a>(
    by_model: impl IntoIterator<Item = (&'a Option<String>, &'a Sums)>,
    prices: &PriceList,
) -> Spend {
    let (mut total, mut cost) = (Sums::default(), (!prices.by_model.is_empty()).then(Cost::default));
    for (model, sums) in by_model {
        total.add(sums);
        cost = cost.zip(prices.of(model)).map(|(cost, prices)| {
            let billed = prices.cost(&sums.spend.billed);
            Cost {
                billed: cost.billed + billed,
                saving: cost.saving + (prices.cost(&sums.spend.ungated) - billed),
                shortfall: cost.shortfall + (billed - prices.cost(&sums.as_expected)),
            }
        });
    }
    Spend { cost, ..total.spend }
}

fn warnings(days: &[(u64, &DaySums)], prices: &PriceList) -> Vec<String> {
    let mut warnings = Vec::new();
    let models: BTreeSet<_> = days.iter().flat_map(|(_, sums)| sums.total.keys()).collect();
    let unpriced =
        models.iter().copied().filter(|model| !prices.by_model.is_empty() && prices.of(model).is_none());
    let name = |model: &Option<String>| match model {
        Some(model) => format!("`{model}`"),
        None => "events without the label `model`".into(),
    };
    let unpriced: Vec<_> = unpriced.take(NAMED_MODELS).map(name).collect();
    if !unpriced.is_empty() {
        warnings.push(format!(
            "there are no prices for {}, so no sum that includes them has a cost",
            unpriced.join(", ")
        ));
    }
    // A misspelt model would otherwise get the general prices unnoticed.
    let listed: BTreeSet<_> = prices.by_model.keys().collect();
    let unused = listed.difference(&models).find(|model| model.is_some());
    let unlisted = models.difference(&listed).find(|model| model.is_some());
    if let Some((unused, unlisted)) = unused.zip(unlisted).filter(|_| listed.contains(&None)) {
        warnings.push(format!(
            "{} has the prices of the entry without a model, and the entry for {} matches no event; check the spelling",
            name(unlisted),
            name(unused),
        ));
    }
    let overflow: u64 = days.iter().map(|(_, sums)| sums.overflow).sum();
    if overflow > 0 {
        warnings.push(format!(
            "{overflow} responses count as if they lacked a label: a day keeps apart {LABELS} labels, {VALUES} values of each, and {MODELS} models"
        ));
    }
    warnings
}

/// The date of a day that is counted from 1970.
fn date(day: u64) -> String {
    (DateTime::UNIX_EPOCH.date_naive() + Days::new(day)).to_string()
}
