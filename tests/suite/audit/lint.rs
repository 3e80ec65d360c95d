use serde_json::{Value, json};
use tool_attention::ToolRegistry;
use tool_attention::audit::{Finding, Lint, lint};

fn lint_of(tools: Value) -> Lint {
    lint(&ToolRegistry::builder().server("s", &tools).unwrap().build().unwrap())
}

fn overlap(a: (&str, &str), b: (&str, &str)) -> bool {
    let mut builder = ToolRegistry::builder();
    for (id, description) in [a, b] {
        let (server, name) = id.split_once('/').unwrap();
        builder = builder.server(server, &json!([{"name": name, "description": description}])).unwrap();
    }
    !lint(&builder.build().unwrap()).overlaps.is_empty()
}

fn names(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.tool.name()).collect()
}

fn taking(name: &str, description: &str, properties: Value) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}})
}

#[test]
fn tools_that_do_one_job_overlap() {
    for (a, b) in [
        (("s/search_docs", "Search the documentation."), ("s/find_document", "Look up a page by keyword.")),
        (
            ("kb/search_docs", "Full-text search of manuals."),
            ("wiki/find_document", "Find a page in the wiki."),
        ),
        (("s/removeFolder", ""), ("s/directory_delete", "")),
        (("s/create_ticket", "Open a ticket."), ("s/ticket_write", "Create or update a ticket.")),
        (("s/load_csv", "Load a table. Deprecated: use load_csv_fast."), ("s/load_csv_fast", "Stream rows.")),
        (
            ("a/get_weather", "Get the temperature, wind and rain for a city."),
            ("b/fetch_conditions", "Fetch the wind, rain and temperature of a given city."),
        ),
    ] {
        assert!(overlap(a, b), "{a:?} {b:?}");
    }
}

#[test]
fn siblings_do_not_overlap() {
    for (a, b) in [
        (
            ("s/create_user", "Create a user account by email."),
            ("s/delete_user", "Delete a user account by email."),
        ),
        (("s/get_order", "Get an order of a shop."), ("s/list_orders", "List the orders of a shop.")),
        (("s/lock_door", "Lock the car's front door."), ("s/unlock_door", "Unlock the car's front door.")),
        (("s/light_on", "Turn the hall light on."), ("s/light_off", "Turn the hall light off.")),
        (("s/miles_to_km", "Convert miles to km."), ("s/km_to_miles", "Convert km to miles.")),
        (("s/edit_file", "Replace lines."), ("s/write_file", "Create a file from text.")),
        (("s/read_file", "Read the contents."), ("s/get_file_info", "Get size and owner.")),
        (
            ("acme/create_issue", "File a bug in Acme projects."),
            ("zed/add_issue", "Add an issue to a Zed board."),
        ),
    ] {
        assert!(!overlap(a, b), "{a:?} {b:?}");
    }
    assert_eq!(lint(&super::shop().0).overlaps, []);
}

#[test]
fn a_tool_that_sets_one_parameter_of_another_overlaps_it() {
    let found = lint_of(json!([
        taking("update_page", "Change a page.", json!({"id": {}, "title": {}})),
        taking("update_page_title", "Rename a page.", json!({"id": {}, "title": {}})),
        taking("update_page_owner", "Hand a page over.", json!({"id": {}, "owner": {}})),
    ]));
    assert_eq!(
        found.overlaps.iter().map(|pair| &pair.tools).collect::<Vec<_>>(),
        [&["s/update_page", "s/update_page_title"]]
    );
}

#[test]
fn copies_of_one_tool_give_findings_in_step_with_their_number() {
    let tool = json!([{"name": "search_docs", "description": "Search manuals by keyword."}]);
    let builder =
        (0..500).fold(ToolRegistry::builder(), |builder, n| builder.server(&format!("s{n}"), &tool).unwrap());
    let pairs = lint(&builder.build().unwrap()).overlaps.len();
    assert!((499..=2_000).contains(&pairs), "{pairs}");
}

#[test]
fn thin_descriptions_and_outsized_schemas_are_found_and_a_long_description_is_no_fault() {
    let wide: serde_json::Map<_, _> =
        (0..200).map(|n| (format!("field_{n}"), json!({"type": "string"}))).collect();
    let found = lint_of(json!([
        {"name": "blank", "description": " "},
        {"name": "get_invoice", "description": "Retrieves an invoice."},
        {"name": "now", "description": "Get the time in UTC."},
        {"name": "tianqi", "description": "查询指定城市未来七天的天气预报"},
        {"name": "essay", "description": "Explains every case at length. ".repeat(500)},
        taking("wide", "Fill in the customs form for a parcel.", wide.into()),
    ]));
    assert_eq!(names(&found.thin_descriptions), ["blank", "get_invoice"]);
    assert_eq!(names(&found.outsized_schemas), ["wide"]);
}

#[test]
fn tools_that_run_whatever_they_are_given_are_general() {
    let text = json!({"type": "string"});
    let found = lint_of(json!([
        taking("bash", "", json!({"command": text})),
        taking("compute", "Execute Python.", json!({"python_code": text})),
        taking("execute_tool", "", json!({"name": text, "arguments": {}})),
        taking("sql", "Run a SQL statement.", json!({"query": text})),
        taking("report", "Run a read-only SQL query.", json!({"query": text})),
        taking("player", "Run a command.", json!({"command": {"enum": ["play", "pause"]}})),
        taking("redeem", "Redeem a coupon.", json!({"code": text})),
        taking("run_search", "Run a search.", json!({"query": text})),
    ]));
    assert_eq!(names(&found.general_tools), ["bash", "compute", "execute_tool", "sql"]);
}
