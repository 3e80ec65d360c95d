//! What the providers billed, what the gate saved, and how often the cache was missed.

mod prices;
mod sums;

use std::collections::{BTreeMap, BTreeSet};

pub use prices::{ModelPrices, PriceList};
use serde::Serialize;
pub(super) use sums::DaySums;
use sums::{ByModel, MODELS, Sums, VALUES};

use crate::limits::LABELS;
use crate::wire::TokenUsage;

/// The unpriced models that a warning names.
const NAMED_MODELS: usize = 5;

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
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    let (mut total, mut cost) = (Sums::default(), (!prices.is_empty()).then(Cost::default));
    for (model, sums) in by_model {
        total.add(sums);
        cost = cost.zip(prices.of(model)).map(|(cost, prices)| {
            let billed = prices.cost(&sums.billed);
            Cost {
                billed: cost.billed + billed,
                saving: cost.saving + (prices.cost(&sums.ungated) - billed),
                shortfall: cost.shortfall + (billed - prices.cost(&sums.as_expected)),
            }
        });
    }
    let Sums { responses, billed, ungated, expected_cache_read, shortfall, missed_responses, .. } = total;
    Spend { responses, billed, ungated, expected_cache_read, shortfall, missed_responses, cost }
}

fn warnings(days: &[(u64, &DaySums)], prices: &PriceList) -> Vec<String> {
    let mut warnings = Vec::new();
    let models: BTreeSet<_> = days.iter().flat_map(|(_, sums)| sums.total.keys()).collect();
    let unpriced = models.iter().copied().filter(|model| !prices.is_empty() && prices.of(model).is_none());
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
    let listed = prices.models();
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
fn date(mut day: u64) -> String {
    let leap_day = |year: u64| {
        u64::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)))
    };
    let (mut year, mut month) = (1970, 1);
    while let Some(later) = day.checked_sub(365 + leap_day(year)) {
        (day, year) = (later, year + 1);
    }
    for length in [31, 28 + leap_day(year), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        let Some(later) = day.checked_sub(length) else { break };
        (day, month) = (later, month + 1);
    }
    format!("{year}-{month:02}-{:02}", day + 1)
}
