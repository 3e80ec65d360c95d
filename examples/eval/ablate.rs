//! `eval ablate`: what each family of signals adds, and what fixed thresholds and top-k give in its place.

use serde_json::json;
use tool_attention::gate::Settings;

use crate::Result;
use crate::calibrate::{Bench, FOLDS, MakeGate, Suites};

const FAMILIES: [&str; 12] = [
    "request", "names", "values", "offer", "topic", "result", "history", "links", "progress", "mood", "kind",
    "rivals",
];
/// Pairs of top-k and threshold.
const FIXED: [(usize, f32); 6] = [(3, 0.0), (5, 0.0), (10, 0.0), (5, 0.2), (5, 0.3), (5, 0.4)];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    suites: Suites,
}

pub fn run(args: &Args, make_gate: MakeGate<'_>, as_json: bool) -> Result<()> {
    let bench = Bench::open(&args.suites, make_gate)?;
    let folds = bench.calibrator.cross_validate(FOLDS)?;
    let mut rows = Vec::new();
    let mut measure = |name: String, calibrations: &[_], settings| -> Result<()> {
        let measures = bench.measure(calibrations, &settings)?;
        if !as_json {
            println!(
                "{name:<24} ready {:>5.1}%  billed {:.3}",
                100.0 * measures.ready,
                measures.billed_ratio
            );
        }
        rows.push(json!({"name": name, "held_out": measures}));
        Ok(())
    };
    measure("all signals".into(), &folds, Settings::new())?;
    for family in FAMILIES {
        // Fitting again lets the other signals make up for it, so the loss is what it alone knows.
        let without = bench.calibrator.clone().without(family)?.cross_validate(FOLDS)?;
        measure(format!("without {family}"), &without, Settings::new())?;
    }
    for (k, threshold) in FIXED {
        measure(
            format!("top {k}, threshold {threshold}"),
            &folds,
            Settings::new().top_k(k).threshold(threshold),
        )?;
    }
    if as_json {
        println!("{}", json!({"folds": FOLDS, "results": rows}));
    }
    Ok(())
}
