//! Measures ranking, searches and whole conversations on a suite. See `docs/evaluation.md`.

mod ablate;
mod calibrate;
mod calls;
mod chart;
mod dependencies;
mod quiet;
mod rank;
mod replay;
mod scorer;
mod search;

use std::error::Error;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tool_attention::eval::Suite;
use tool_attention::{Gate, ToolRegistry};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(about = "Measures tool selection on a suite: a folder with tools.json and tasks.jsonl")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    scorer: scorer::Args,
    /// Print JSON in place of a table.
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Measure recall of the top five and ten.
    Rank(rank::Args),
    /// Show what find_tools loads for a query.
    Search(search::Args),
    /// Play the conversations with a scripted model, and bill them.
    Replay(replay::Args),
    /// Count the requests that need nothing from the catalogue, and load something all the same.
    Quiet(quiet::Args),
    /// Measure how well a real model, named by --model, calls tools from declarations, definitions and signatures.
    Calls(calls::Args),
    /// Fit the weights, or a threshold, to your own catalogue and scorer.
    Calibrate(calibrate::Args),
    /// Measure the gate with each family of signals off, and with fixed thresholds.
    Ablate(ablate::Args),
    /// Draw readiness against the bill, as SVG.
    Chart(chart::Args),
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<(), Box<dyn Error>> {
    let gate = |registry: &ToolRegistry| gate(&cli.scorer, registry);
    match &cli.command {
        Command::Rank(args) => {
            let suite = Suite::open(&args.suite)?;
            rank::run(args, &suite, &gate(suite.registry())?, cli.json)
        }
        Command::Calibrate(args) => calibrate::run(args, &gate, cli.json),
        Command::Ablate(args) => ablate::run(args, &gate, cli.json),
        Command::Calls(args) => calls::run(args, cli.scorer.model.as_deref(), cli.json),
        Command::Chart(args) => chart::run(args),
        Command::Search(args) => search::run(args, &gate(&Suite::open_registry(&args.suite)?)?, cli.json),
        Command::Quiet(args) => quiet::run(args, &gate(&Suite::open_registry(&args.suite)?)?, cli.json),
        Command::Replay(args) => {
            let suite = Suite::open(&args.suite)?;
            replay::run(args, &suite, &gate(suite.registry())?, cli.json)
        }
    }
}

fn gate(scorer: &scorer::Args, registry: &ToolRegistry) -> Result<Gate, Box<dyn Error>> {
    for diagnostic in registry.diagnostics() {
        eprintln!("warning: {diagnostic}");
    }
    Ok(scorer.gate(registry)?.build()?)
}

#[derive(clap::Args, Clone)]
struct Signatures {
    /// With `=false`, the model must load every tool before it calls.
    #[arg(long = "signatures", value_name = "BOOL", default_value_t = true, default_missing_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    are_on: bool,
}
