//! What the report says of tokens, cost and the cache.

use tool_attention::audit::{Bill, LabelBill, Spend};

use super::outline::Block::{self, CacheChart, Heading, Paragraph, Part, Table, Warning};
use super::outline::Column::{self, Number, Text};
use super::outline::{CacheBar, count, grouped, row, share};

/// The values of a label that get a row, and those that get a bar. `--json` has all.
const ROWS: usize = 25;
const BARS: usize = 10;
/// Providers cache whole blocks, so a little is always missing. Above this share, the shortfall gets a warning.
const USUAL_SHORTFALL: f64 = 0.1;

/// Without prices, only the first [`TOKEN_COLUMNS`] are shown.
const COLUMNS: &[Column] = &[
    Text(""),
    Number("responses"),
    Number("input"),
    Number("output"),
    Number("hits expected"),
    Number("hits reported"),
    Number("shortfall"),
    Number("cost"),
    Number("lost to shortfall"),
    Number("saving"),
];
const TOKEN_COLUMNS: usize = 7;

pub fn outline(bill: &Bill, blocks: &mut Vec<Block>) {
    if bill.total.responses == 0 {
        return;
    }
    blocks.push(Part("The bill"));
    blocks.extend(bill.warnings.iter().cloned().map(Warning));
    blocks.extend([Paragraph(cost_in_words(&bill.total)), cache_in_words(&bill.total)]);

    blocks.push(Heading("By day (UTC)".into()));
    let days: Vec<_> = bill.days.iter().map(|(date, spend)| (date.as_str(), spend)).collect();
    blocks.extend(chart("Cache hits by day".into(), &days));
    blocks.push(table(&days));
    // A label with few values, such as the model, says more than one with a value for each conversation.
    let mut labels: Vec<_> = bill.labels.iter().collect();
    labels.sort_by_key(|(_, values)| values.len());
    for (label, values) in labels {
        by_label(label, values, blocks);
    }
}

fn cost_in_words(total: &Spend) -> String {
    let tokens = format!(
        "The providers reported {} and {} for {}.",
        count(total.billed.input(), "input token"),
        count(total.billed.output, "output token"),
        count(total.responses, "response"),
    );
    let Some(cost) = total.cost else {
        let ungated = grouped(total.ungated.input());
        return format!("{tokens} Sending every tool would have taken an estimated {ungated} input tokens.");
    };
    let ungated = cost.billed + cost.saving;
    let effect = match cost.saving < 0.0 {
        true => format!("the gate cost {} more", money(-cost.saving)),
        false if ungated > 0.0 => {
            format!("the gate saved {} ({:.0}%)", money(cost.saving), 100.0 * cost.saving / ungated)
        }
        false => "the gate saved nothing".into(),
    };
    format!(
        "{tokens} They cost {}. Sending every tool would have cost an estimated {}, so {effect}.",
        money(cost.billed),
        money(ungated),
    )
}

fn cache_in_words(total: &Spend) -> Block {
    let (expected, shortfall) = (total.expected_cache_read, total.shortfall);
    if expected == 0 {
        return Paragraph("No request repeated an earlier one, so no cache hits were expected.".into());
    }
    let cost = total.cost.map(|cost| format!(", which cost {}", money(cost.shortfall))).unwrap_or_default();
    let text = format!(
        "Of {} that should have come from the cache, {} ({}) did not{cost}. Most of the cache was missed in {}.",
        count(expected, "token"),
        grouped(shortfall),
        share(shortfall, expected),
        count(total.missed_responses, "response"),
    );
    if shortfall as f64 <= USUAL_SHORTFALL * expected as f64 {
        return Paragraph(text);
    }
    Warning(format!(
        "{text} The usual causes are missing cache markers, pauses longer than the cache's lifetime, prompts under the \
         provider's minimum, and a proxy that rewrites requests or spreads them over servers."
    ))
}

fn by_label(label: &str, values: &[LabelBill], blocks: &mut Vec<Block>) {
    blocks.push(Heading(format!("By {label}")));
    let mut values: Vec<_> =
        values.iter().map(|bill| (bill.value.as_deref().unwrap_or("(no label)"), &bill.total)).collect();
    values.sort_by_key(|(_, spend)| std::cmp::Reverse(spend.shortfall));
    if values.len() > 1 {
        blocks.extend(chart(format!("Largest shortfalls by {label}"), &values[..values.len().min(BARS)]));
    }
    let cost = |spend: &Spend| spend.cost.map_or(f64::INFINITY, |cost| cost.billed);
    values
        .sort_by(|(_, a), (_, b)| cost(b).total_cmp(&cost(a)).then(b.billed.input().cmp(&a.billed.input())));
    if values.len() > ROWS {
        blocks.push(Paragraph(format!("The {ROWS} largest of {}:", grouped(values.len() as u64))));
        values.truncate(ROWS);
    }
    blocks.push(table(&values));
}

fn chart(title: String, spends: &[(&str, &Spend)]) -> Option<Block> {
    let bar = |(label, spend): &(&str, &Spend)| CacheBar {
        label: label.to_string(),
        expected: spend.expected_cache_read,
        shortfall: spend.shortfall,
    };
    let bars: Vec<_> = spends.iter().map(bar).filter(|bar| bar.expected > 0).collect();
    (!bars.is_empty()).then_some(CacheChart { title, bars })
}

fn table(spends: &[(&str, &Spend)]) -> Block {
    let has_costs = spends.iter().any(|(_, spend)| spend.cost.is_some());
    let columns = if has_costs { COLUMNS } else { &COLUMNS[..TOKEN_COLUMNS] };
    let largest =
        spends.iter().filter_map(|(_, spend)| spend.cost).map(|cost| cost.billed).fold(0.0, f64::max);
    let money = |amount: f64| format!("{amount:.*}", decimals(largest));
    let cells = |(name, spend): &(&str, &Spend)| {
        let Spend { responses, billed, expected_cache_read, shortfall, .. } = **spend;
        let tokens =
            [responses, billed.input(), billed.output, expected_cache_read, billed.cache_read, shortfall];
        let costs = spend.cost.map(|cost| [cost.billed, cost.shortfall, cost.saving].map(money));
        let costs = costs.unwrap_or_else(|| ["-"; 3].map(String::from));
        row([name]).into_iter().chain(tokens.map(grouped)).chain(costs).take(columns.len()).collect()
    };
    Table { columns, rows: spends.iter().map(cells).collect() }
}

fn money(amount: f64) -> String {
    format!("{amount:.*}", decimals(amount))
}

/// A single conversation can cost less than a hundredth.
fn decimals(amount: f64) -> usize {
    if amount.abs() < 1.0 { 4 } else { 2 }
}
