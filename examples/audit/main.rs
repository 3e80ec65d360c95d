//! Says which tools to remove, which to merge, and what the requests cost.
//!
//! ```text
//! cargo run --features audit --example audit -- --tools examples/data/tools.json
//! ```

mod command;

use std::process::ExitCode;

use clap::Parser;
use tool_attention::ToolRegistry;

/// Says which tools to remove, which to merge, and what the requests cost.
#[derive(Parser)]
#[command(mut_arg("tools", |tools| tools.required(true)))]
struct Cli {
    #[command(flatten)]
    arguments: command::Arguments,
}

fn main() -> ExitCode {
    match command::run(&Cli::parse().arguments, &ToolRegistry::default(), |policy| policy) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
