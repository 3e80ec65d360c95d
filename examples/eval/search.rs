//! `eval search`: what `find_tools` loads, and what it tells the model.

use std::error::Error;
use std::path::PathBuf;

use serde_json::json;
use tool_attention::{Agent, Gate, LazyLoader, ToolCall, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with tools.json.
    pub suite: PathBuf,
    /// `select:a,b`, `+required` words, keywords or a sentence.
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// The most tools to load.
    #[arg(long)]
    max_results: Option<usize>,
}

pub fn run(args: &Args, gate: &Gate, as_json: bool) -> Result<(), Box<dyn Error>> {
    let call =
        ToolCall::new("search", "find_tools", json!({"query": args.query, "max_results": args.max_results}));
    let Verdict::Reply(reply) = LazyLoader::new(None).check(gate, &Agent::new(), &call) else {
        return Err("the search had no reply".into());
    };
    if let Some(failure) = reply.fallback() {
        eprintln!("warning: TF-IDF stood in for the scorer: {failure}");
    }
    if as_json {
        println!("{}", json!({"loaded": reply.loaded(), "reply": reply.text()}));
    } else {
        println!("{}", reply.text());
    }
    Ok(())
}
