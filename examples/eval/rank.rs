use std::error::Error;
use std::path::PathBuf;

use tool_attention::Gate;
use tool_attention::eval::{Recall, Suite};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with tools.json and tasks.jsonl.
    pub suite: PathBuf,
    /// Learn from the first, third, fifth… tasks, and score the others.
    #[arg(long)]
    learn: bool,
}

pub fn run(args: &Args, suite: &Suite, gate: &Gate, json: bool) -> Result<(), Box<dyn Error>> {
    let recall =
        if args.learn { Recall::measure_learning(gate, suite) } else { Recall::measure(gate, suite) }?;
    if json {
        println!("{}", serde_json::to_string(&recall)?);
        return Ok(());
    }
    println!("{:<28}{:>7}", "tools", suite.registry().tools().len());
    println!("{:<28}{:>7}", "turns", recall.turns);
    let unlearned = recall.unlearned_recall_at_10.map(|value| ("recall@10 before learning", value));
    let rows = [("recall@5", recall.recall_at_5), ("recall@10", recall.recall_at_10)];
    for (label, value) in rows.into_iter().chain(unlearned) {
        println!("{label:<28}{:>6.1}%", 100.0 * value);
    }
    Ok(())
}
