//! The loop that a host writes around a script.

use std::error::Error;

use tokio::task::JoinSet;
use tool_attention::script::{Limits, Progress, Workers};
use tool_attention::{Agent, Gate, LazyLoader, Reply, ToolCall};

use crate::shop;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Runs a `run_script` call. `approves` stands in for the person who is asked about irreversible calls.
pub async fn run_script(
    workers: &Workers,
    loader: &mut LazyLoader,
    gate: &Gate,
    run_script: &ToolCall,
    approves: bool,
) -> Result<Reply> {
    let mut script = workers.script(run_script, Limits::default());
    loop {
        match script.advance(loader, gate, &Agent::new())? {
            Progress::Run(calls) => {
                let mut running = JoinSet::new();
                for call in calls {
                    running.spawn(async move { (shop::run(&call).await, call) });
                }
                // Each is answered as it ends, so that the script's memory limit covers the results.
                while let Some(ended) = running.join_next().await {
                    let (result, call) = ended?;
                    script.answer(&call, result)?;
                }
            }
            Progress::Confirm(call) if approves => script.approve(call.ticket())?,
            Progress::Confirm(call) => script.deny(call.ticket(), "Pass --approve to allow it.")?,
            Progress::Done(reply) => return Ok(reply),
        }
    }
}
