//! `eval calibrate`: fits weights, or a threshold, and measures them on conversations that the fit did not see.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tool_attention::eval::{Calibrator, Suite, Threshold};
use tool_attention::gate::Settings;
use tool_attention::score::Calibration;
use tool_attention::{Dialect, Gate, LazyLoader, ToolRegistry};

use crate::Result;
use crate::dependencies::companions;
use crate::replay::{Measures, Replay};

/// Makes a gate with the scorer that the command line chose.
pub type MakeGate<'a> = &'a dyn Fn(&ToolRegistry) -> Result<Gate>;

pub const FOLDS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    suites: Suites,
    /// Write the weights here, for `Calibration::from_json`.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Fit without this signal or family of signals.
    #[arg(long, value_name = "SIGNAL")]
    without: Vec<String>,
    /// Measure at each of these miss costs in place of the default.
    #[arg(long, value_delimiter = ',', value_name = "TOKENS,…")]
    miss_cost: Vec<f32>,
    /// Fit a threshold for each suite by F1, in place of weights.
    #[arg(long, conflicts_with_all = ["out", "without", "miss_cost", "weights"])]
    threshold: bool,
    /// How many tools may pass the threshold.
    #[arg(long, default_value = "5", requires = "threshold")]
    top_k: usize,
}

#[derive(clap::Args)]
pub struct Suites {
    /// Folders with tools.json and tasks.jsonl. Weights are fitted to all, and measured on the first.
    #[arg(required = true)]
    suites: Vec<PathBuf>,
    /// How much each suite counts, whatever its size. Those past the end of this list count 1.
    #[arg(long, value_delimiter = ',', value_name = "WEIGHT,…")]
    weights: Vec<f32>,
    #[command(flatten)]
    signatures: crate::Signatures,
}

/// The suite to measure on, its gate, and a calibrator that holds every suite.
pub struct Bench {
    pub suite: Suite,
    pub gate: Gate,
    pub calibrator: Calibrator,
    loader: LazyLoader,
}

impl Bench {
    pub fn open(args: &Suites, make_gate: MakeGate<'_>) -> Result<Self> {
        let (first, others) = args.suites.split_first().ok_or("name a suite")?;
        if args.weights.len() > args.suites.len() {
            return Err("there are more weights than suites".into());
        }
        let mut weights = args.weights.iter().copied();
        let mut weight = || weights.next().unwrap_or(1.0);
        let suite = Suite::open(first)?;
        let gate = make_gate(suite.registry())?.with_policy(companions(first, suite.registry())?)?;
        let mut calibrator = Calibrator::new().suite(&suite, &gate, weight())?;
        for path in others {
            let other = Suite::open(path)?;
            calibrator = calibrator.suite(&other, &make_gate(other.registry())?, weight())?;
        }
        let loader = LazyLoader::builder(Dialect::Anthropic).signatures(args.signatures.are_on).build()?;
        Ok(Self { suite, gate, calibrator, loader })
    }

    /// Replays the suite, giving its conversations the calibrations in turn.
    pub fn measure(&self, calibrations: &[Calibration], settings: &Settings) -> Result<Measures> {
        let gate = |calibration: &Calibration| {
            self.gate.with_calibration(calibration.clone()).with_settings(settings.clone())
        };
        let gates = calibrations.iter().map(gate).collect::<std::result::Result<Vec<_>, _>>()?;
        Replay::new(&self.suite).run(&gates, &self.loader)
    }
}

pub fn run(args: &Args, make_gate: MakeGate<'_>, as_json: bool) -> Result<()> {
    if args.threshold {
        return args.suites.suites.iter().try_for_each(|path| {
            let suite = Suite::open(path)?;
            let fitted = Threshold::fit(&suite, &make_gate(suite.registry())?, args.top_k)?;
            let Threshold { value, f1, held_out_f1, .. } = fitted;
            if as_json {
                println!("{}", serde_json::to_string(&fitted)?);
            } else {
                println!(
                    "{}: threshold {value}, F1 {f1:.3} in sample and {held_out_f1:.3} held out",
                    path.display()
                );
            }
            Ok(())
        });
    }
    let bench = Bench::open(&args.suites, make_gate)?;
    let calibrator =
        args.without.iter().try_fold(bench.calibrator.clone(), |fit, signal| fit.without(signal))?;
    let fitted = [calibrator.fit()?];
    if let Some(path) = &args.out {
        fs::write(path, fitted[0].to_json())
            .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
    }
    let folds = calibrator.cross_validate(FOLDS)?;

    let mut costs: Vec<_> = args.miss_cost.iter().copied().map(Some).collect();
    costs.resize(costs.len().max(1), None);
    let mut rows = Vec::new();
    for cost in costs {
        let settings = cost.map_or_else(Settings::new, |cost| Settings::new().miss_cost(cost));
        rows.push((cost, bench.measure(&folds, &settings)?, bench.measure(&fitted, &settings)?));
    }
    if as_json {
        let rows = rows
            .iter()
            .map(|(cost, unseen, seen)| json!({"miss_cost": cost, "held_out": unseen, "in_sample": seen}));
        println!("{}", json!({"folds": FOLDS, "results": rows.collect::<Vec<_>>()}));
        return Ok(());
    }
    println!("miss cost   held out: ready  billed   in sample: ready  billed");
    for (cost, unseen, seen) in rows {
        println!(
            "{:>9} {:>16.1}% {:>7.3} {:>17.1}% {:>7.3}",
            cost.map_or("default".into(), |cost| cost.to_string()),
            100.0 * unseen.ready,
            unseen.billed_ratio,
            100.0 * seen.ready,
            seen.billed_ratio,
        );
    }
    Ok(())
}
