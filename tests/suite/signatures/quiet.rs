//! Requests that the host's own tools serve load nothing from the catalogue.

use serde_json::json;
use tool_attention::gate::Policy;

use super::{loaded, signatures};
use crate::host::{Host, eager_gate, registry, tool_with};

/// A coding agent that has `bash` and `edit`, beside a catalogue of tools that must be loaded first.
fn coding_agent() -> Host {
    let destructive = |name, description, key: &str| {
        let mut tool = tool_with(name, description, json!({key: {"type": "string"}}));
        tool["annotations"] = json!({"destructiveHint": true});
        tool
    };
    let store = vec![
        destructive("drop_database", "Removes the database, and deletes its data files.", "database"),
        destructive("rename_collection", "Renames a collection in a database.", "collection"),
    ];
    let disk = vec![destructive("edit_file", "Replace text in a file.", "path")];
    let mut host = Host::new(eager_gate(registry(&[("store", store), ("disk", disk)]), Policy::new()));
    host.request["tools"] =
        serde_json::from_str(include_str!("../../../examples/data/coding/own-tools.json")).unwrap();
    host
}

#[test]
fn a_request_about_code_loads_nothing() {
    for request in [
        "Remove the dead code in parser.rs",
        "Rename the variable tmp in src/io.rs",
        "Drop support for old compilers",
        "Edit the file so that the text is in English",
    ] {
        let prepared = coding_agent().say(request);
        assert_eq!((loaded(&prepared), signatures(&prepared)), (vec![], vec![]), "{request}");
    }
}

#[test]
fn a_request_that_names_what_a_tool_acts_on_still_loads_it() {
    assert!(loaded(&coding_agent().say("Drop the staging database")).contains(&"store/drop_database"));
}
