//! The audit as a command, for this example and for `mcp-gateway audit`.

mod bill;
mod html;
mod outline;
mod text;

use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use tool_attention::audit::{self, Addition, Audit, Bill, Lint, PriceList, Removal, Report, Suite};
use tool_attention::gate::Policy;
use tool_attention::{Agent, Gate, ToolId, ToolRegistry, limits};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Args)]
pub struct Arguments {
    /// The catalogue: {"servers": [{"name", "tools"}]}, or one server's `tools/list` result. May be repeated.
    #[arg(long, value_name = "FILE")]
    pub tools: Vec<PathBuf>,
    /// Events, in JSON Lines. May be repeated.
    #[arg(long, value_name = "FILE")]
    events: Vec<PathBuf>,
    /// The policy. Without one, all tools belong to one role.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The prices of a million tokens: {"prices": [{"model", "input", "cache_read", "cache_write", "output"}]}
    #[arg(long, value_name = "FILE", requires = "events")]
    prices: Option<PathBuf>,
    /// The length of the window.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
    /// The end of the window, in seconds since 1970 [default: the newest event]
    #[arg(long, value_name = "SECONDS")]
    until: Option<u64>,
    /// A suite, to list the tasks that the smaller policy would break.
    #[arg(long, value_name = "DIR")]
    suite: Option<PathBuf>,
    /// A tool in the catalogue, to list the suite's tasks that need it and the tools that it displaces.
    #[arg(long, value_name = "SERVER/TOOL", requires = "suite")]
    propose: Vec<String>,
    /// Print JSON in place of text.
    #[arg(long)]
    json: bool,
    /// Also write the report as one self-contained page.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the smaller policy.
    #[arg(long, value_name = "FILE", requires = "events")]
    write_policy: Option<PathBuf>,
}

/// All that the run found, in the shape that `--json` prints.
#[derive(Serialize)]
struct Findings {
    #[serde(flatten)]
    report: Report,
    overlaps: Vec<[ToolId; 2]>,
    lint: Lint,
    removals: Vec<Removal>,
    additions: Vec<Addition>,
    bill: Bill,
}

/// Reports on the tools in `known`, and on those in the files that the arguments name. `adapt` gives the policy that was in force.
pub fn run(
    arguments: &Arguments,
    known: &ToolRegistry,
    adapt: fn(Policy) -> Policy,
) -> std::result::Result<(), String> {
    report(arguments, known, adapt).map_err(|error| outline::printable(&error.to_string()))
}

fn report(arguments: &Arguments, known: &ToolRegistry, adapt: fn(Policy) -> Policy) -> Result<()> {
    let findings = examine(arguments, known, adapt)?;
    let outline = outline::of(&findings);
    if let Some(path) = &arguments.html {
        fs::write(path, html::page(&outline)).map_err(about(path))?;
    }
    if let Some(path) = &arguments.write_policy {
        let policy = serde_json::to_string_pretty(&findings.report.smaller_policy)?;
        fs::write(path, policy + "\n").map_err(about(path))?;
    }
    let output =
        if arguments.json { serde_json::to_string_pretty(&findings)? + "\n" } else { text::page(&outline) };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn examine(arguments: &Arguments, known: &ToolRegistry, adapt: fn(Policy) -> Policy) -> Result<Findings> {
    let registry = open_registry(known, &arguments.tools)?;
    let policy = adapt(match &arguments.policy {
        Some(path) => Policy::from_json(&read(path, limits::SAVED_BYTES)?).map_err(about(path))?,
        None => Policy::new(),
    });
    let prices = match &arguments.prices {
        Some(path) => PriceList::from_json(&read(path, limits::SAVED_BYTES)?).map_err(about(path))?,
        None => PriceList::default(),
    };
    let mut audit = Audit::with_window(&registry, &policy, arguments.days, arguments.until);
    for path in &arguments.events {
        audit.read(&path.display().to_string(), BufReader::new(File::open(path).map_err(about(path))?))?;
    }
    let report = audit.report();

    let (mut removals, mut additions) = (Vec::new(), Vec::new());
    if let Some(suite) = arguments.suite.as_ref().map(Suite::open).transpose()? {
        if arguments.events.is_empty() && arguments.propose.is_empty() {
            return Err("--suite needs --events for a removal experiment, or --propose".into());
        } else if !arguments.events.is_empty() {
            removals = audit::try_removal(&suite, &policy, &report.smaller_policy);
        }
        let gate = Gate::new(registry.clone());
        for id in &arguments.propose {
            additions.push(audit::try_addition(&suite, &gate, &Agent::new(), id)?);
        }
    }
    let lint = audit::lint(&registry);
    let overlaps = lint.overlaps.iter().map(|overlap| overlap.tools.clone()).collect();
    Ok(Findings { report, overlaps, lint, removals, additions, bill: audit.bill(&prices) })
}

/// A file without `servers` is one server's listing, and the server takes the file's name.
fn open_registry(known: &ToolRegistry, paths: &[PathBuf]) -> Result<ToolRegistry> {
    #[derive(serde::Deserialize)]
    struct Catalogue {
        #[serde(rename = "servers")]
        _servers: serde::de::IgnoredAny,
    }
    let mut builder = known.to_builder();
    for path in paths {
        let json = read(path, limits::CATALOGUE_BYTES)?;
        let start = json.trim_start_matches('\u{feff}').trim_start();
        let is_catalogue = match serde_json::from_str::<Catalogue>(start) {
            Ok(_) => start.starts_with('{'),
            // A file that is not JSON has no shape to go by, so its error names no server.
            Err(cause) => !cause.is_data(),
        };
        let added = if is_catalogue {
            builder.catalogue_json(&json)
        } else {
            builder.server_json(&path.file_stem().unwrap_or_default().to_string_lossy(), &json)
        };
        builder = added.map_err(about(path))?;
    }
    Ok(builder.build()?)
}

fn read(path: &Path, limit: usize) -> Result<String> {
    let file = File::open(path).map_err(about(path))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit as u64) {
        return Err(about(path)(format!("the file is over the limit of {limit} bytes")).into());
    }
    // A pipe reports no size. The library refuses the one byte too many.
    let text = io::read_to_string(file.take(limit as u64 + 1));
    let advise = |cause: io::Error| match cause.kind() {
        io::ErrorKind::InvalidData => "it is not UTF-8; save the file as UTF-8".into(),
        _ => cause.to_string(),
    };
    Ok(text.map_err(advise).map_err(about(path))?)
}

fn about<E: Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("{}: {cause}", path.display())
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};
    use serde_json::json;

    use super::*;

    /// `line` names files from the root of the repository.
    fn findings_of(line: &str) -> Findings {
        let matches = Arguments::augment_args(Command::new("audit")).get_matches_from(line.split(' '));
        examine(&Arguments::from_arg_matches(&matches).unwrap(), &ToolRegistry::default(), |policy| policy)
            .unwrap()
    }

    fn findings() -> Findings {
        let line = "audit --tools examples/data/tools.json --policy examples/data/policy.json \
                    --events tests/fixtures/events-v1.jsonl";
        findings_of(line)
    }

    #[test]
    fn the_page_shows_the_bill_the_rules_and_the_calls_from_signatures() {
        let line = "audit --tools examples/data/tools.json --policy examples/data/policy.json \
                    --events tests/fixtures/events-v1-usage.jsonl --prices examples/data/prices.json";
        let outline = outline::of(&findings_of(line));
        for page in [text::page(&outline), html::page(&outline)] {
            for words in ["2,000 (40%) did not", "100% short", "refund-budget", "from signature"] {
                assert!(page.contains(words), "{words} in {page}");
            }
        }
        assert!(!html::page(&outline).contains("<zeta>"));
    }

    #[test]
    fn the_json_has_an_entry_for_each_tool_and_a_list_of_pairs() {
        let json = json!(findings());
        let tools = json["tools"].as_array().unwrap();
        let refund = tools.iter().find(|tool| tool["id"] == "billing/refund_payment").unwrap();
        assert_eq!((&refund["calls"], &refund["advice"]), (&json!(2), &json!("confirm")));
        assert_eq!((tools.len(), &json["overlaps"]), (38, &json!([])));
    }

    #[test]
    fn text_from_tools_roles_and_logs_stays_text() {
        let markup = "<b>&\u{1b}[2J";
        let mut findings = findings();
        findings.report.warnings.push(markup.into());
        findings.report.smaller_policy = Policy::new().trust_server(markup);
        for role in &mut findings.report.roles {
            role.name = markup.into();
            role.tools.iter_mut().for_each(|tool| tool.id = markup.into());
        }
        let outline = outline::of(&findings);
        assert!(!text::page(&outline).contains('\u{1b}'));

        let page = html::page(&outline);
        assert!(page.contains("&lt;b&gt;&amp;") && !page.contains("<b>&") && !page.contains('\u{1b}'));
    }
}
