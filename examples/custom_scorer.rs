//! A scorer of your own, beside the built-in one: it forgives misspelt tool names.

use std::collections::BTreeSet;

use serde_json::json;
use tool_attention::score::{Hybrid, Query, TfIdf};
use tool_attention::{Agent, Error, Gate, IntentScorer, ToolRegistry};

/// Scores by the share of a tool name's letter triples that the text has too.
#[derive(Default)]
struct Trigrams(Vec<BTreeSet<Vec<char>>>);

fn trigrams(text: &str) -> BTreeSet<Vec<char>> {
    let letters: Vec<_> = text.to_lowercase().replace('_', " ").chars().collect();
    letters.windows(3).map(Vec::from).collect()
}

impl IntentScorer for Trigrams {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(Self(registry.tools().iter().map(|tool| trigrams(tool.id().name())).collect())))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        let asked = trigrams(query.text());
        let share = |name: &BTreeSet<_>| name.intersection(&asked).count() as f32 / name.len().max(1) as f32;
        Ok(self.0.iter().map(share).collect())
    }
}

fn main() -> Result<(), Error> {
    let tools = json!([
        {"name": "reimburse_expense", "description": "Pay back a receipt."},
        {"name": "schedule_interview", "description": "Find a slot with a candidate."},
    ]);
    let registry = ToolRegistry::builder().server("office", &tools)?.build()?;
    let gate = Gate::builder(registry).scorer(Hybrid::new(TfIdf::new(), Trigrams::default())).build()?;

    for request in ["shedule an intervew", "pay me back for this receipt"] {
        for (tool, score) in gate.rank(&Agent::new(), request, 1) {
            println!("{request:<30} {} {score:.2}", tool.id());
        }
    }
    Ok(())
}
