//! A suite's optional `dependencies.json`, which lists for each tool the tools that it depends on directly.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use tool_attention::gate::{Policy, Rule};
use tool_attention::{ToolRegistry, limits};

use crate::Result;

#[derive(Deserialize)]
#[serde(expecting = "an object with `tool`")]
struct Dependency {
    tool: String,
}

/// Declares each tool's dependencies as its companions. `suite` is the suite's folder.
pub fn companions(suite: &Path, registry: &ToolRegistry) -> Result<Policy> {
    let path = suite.join("dependencies.json");
    if !path.exists() {
        return Ok(Policy::new());
    }
    let read = || {
        let text = io::read_to_string(File::open(&path)?.take(limits::CATALOGUE_BYTES as u64))?;
        parse(text.trim_start_matches('\u{feff}'), registry)
    };
    Ok(read().map_err(|cause| format!("{}: {cause}", path.display()))?)
}

fn parse(text: &str, registry: &ToolRegistry) -> Result<Policy> {
    let graph: BTreeMap<String, Option<Vec<Dependency>>> = serde_json::from_str(text)?;
    let mut policy = Policy::new();
    for (tool, needs) in &graph {
        let mut rule = Rule::new(known(tool, registry)?);
        for need in needs.iter().flatten() {
            rule = rule.companion(known(&need.tool, registry)?);
        }
        policy = policy.rule(rule);
    }
    Ok(policy)
}

/// `label`, if it is the id of a tool.
fn known<'a>(label: &'a str, registry: &ToolRegistry) -> Result<&'a str, String> {
    if registry.get(label).is_some() {
        return Ok(label);
    }
    Err(match registry.diagnostics().iter().find(|diagnostic| diagnostic.subject() == label) {
        Some(diagnostic) => format!("the label {diagnostic}"),
        None => format!(
            "the label `{}` names no tool in tools.json; labels are `server/tool`",
            label.escape_debug()
        ),
    })
}

#[test]
fn dependencies_must_name_tools() {
    let tools = serde_json::json!([{"name": "a"}, {"name": "b"}]);
    let registry = ToolRegistry::builder().server("s", &tools).unwrap().build().unwrap();
    let policy = parse(r#"{"s/a": [{"tool": "s/b", "kind": "x"}]}"#, &registry).unwrap();
    assert_eq!(policy, Policy::new().rule(Rule::new("s/a").companion("s/b")));
    let error = parse(r#"{"s/a": [{"tool": "s/z"}]}"#, &registry).unwrap_err();
    assert!(error.to_string().contains("`s/z`"));
}
