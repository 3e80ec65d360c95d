//! `eval quiet`: what is loaded for requests that need nothing from the catalogue.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tool_attention::{Agent, Dialect, Gate, LazyLoader};

use crate::Result;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with tools.json.
    pub suite: PathBuf,
    /// A request a line, each the start of a conversation.
    requests: PathBuf,
    /// A JSON list of the host's own tools, as Anthropic declares them.
    #[arg(long, value_name = "FILE")]
    own_tools: Option<PathBuf>,
    #[command(flatten)]
    signatures: crate::Signatures,
}

pub fn run(args: &Args, gate: &Gate, as_json: bool) -> Result<()> {
    let own_tools = args.own_tools.as_deref().map(read_json).transpose()?.unwrap_or(json!([]));
    let loader = LazyLoader::builder(Dialect::Anthropic).signatures(args.signatures.are_on).build()?;
    let text = read(&args.requests)?;
    let requests: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let mut loading = Vec::new();
    for &request in &requests {
        let body = json!({"tools": own_tools, "messages": [{"role": "user", "content": request}]});
        let report = loader.clone().prepare(gate, &Agent::new(), &body)?.report().clone();
        let loaded: Vec<_> =
            report.loaded().iter().chain(report.signatures()).map(|it| it.tool.to_string()).collect();
        loading.extend((!loaded.is_empty()).then_some((request, loaded)));
    }
    if as_json {
        println!("{}", json!({"requests": requests.len(), "loading": loading.len(), "loaded": loading}));
        return Ok(());
    }
    loading.iter().for_each(|(request, loaded)| println!("{request}\n    {}", loaded.join(", ")));
    println!("{} of {} requests load something", loading.len(), requests.len());
    Ok(())
}

pub fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_str(&read(path)?)
        .map_err(|cause| format!("{} is not JSON: {cause}", path.display()))?)
}

fn read(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
