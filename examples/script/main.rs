//! Runs scripts against the sample catalogue from a multi-threaded tokio program.
//!
//! `cargo run --features script --example script [-- FILE.js]`

mod bill;
mod compare;
mod host;
mod shop;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use serde_json::json;
use tool_attention::script::Workers;
use tool_attention::stub::Language;
use tool_attention::{LazyLoader, ToolCall, limits};

use host::Result;

/// Runs a script against the sample catalogue, whose tools give made-up results.
#[derive(Parser)]
struct Arguments {
    /// The JavaScript to run. Without it, scripts are compared with direct calling.
    file: Option<PathBuf>,
    /// Approve irreversible calls, which are otherwise denied.
    #[arg(long)]
    approve: bool,
    /// Print the functions that a script can call.
    #[arg(long, conflicts_with_all = ["file", "approve"])]
    stubs: bool,
}

fn main() -> ExitCode {
    match Workers::first_in_main().map_err(Into::into).and_then(run_on_tokio) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run_on_tokio(workers: Workers) -> Result<()> {
    // A spawned task moves between threads, as a server's does.
    tokio::spawn(run(workers, Arguments::parse())).await?
}

async fn run(workers: Workers, arguments: Arguments) -> Result<()> {
    let gate = shop::gate()?;
    if arguments.stubs {
        let stubs: Vec<_> =
            gate.registry().tools().iter().map(|tool| Language::TypeScript.stub(tool)).collect();
        return Ok(write!(io::stdout(), "{}", stubs.join("\n"))?);
    }
    let Some(path) = arguments.file else { return compare::print(&workers, &gate).await };
    let code = read(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    // No model has been shown anything here, so tools run without being loaded first.
    let mut loader = LazyLoader::builder(None).scripts(Language::TypeScript).run_unloaded(true).build()?;
    let call = ToolCall::new("file", "run_script", json!({"code": code}));
    let reply = host::run_script(&workers, &mut loader, &gate, &call, arguments.approve).await?;
    if reply.is_error() {
        return Err(reply.text().into());
    }
    Ok(writeln!(io::stdout(), "{}", reply.text())?)
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limits::ARGUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limits::ARGUMENT_BYTES {
        return Err(format!("a script can have at most {} bytes", limits::ARGUMENT_BYTES).into());
    }
    Ok(String::from_utf8(bytes).map_err(|cause| format!("save it as UTF-8 ({cause})"))?)
}
