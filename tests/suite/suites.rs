#[cfg(not(feature = "eval"))]
use tool_attention::audit::Suite;
#[cfg(feature = "eval")]
use tool_attention::eval::Suite;

const TOOLS: &str = r#"{"servers": [{"name": "s", "tools": [{"name": "a"}, {"name": "b"}]}]}"#;

fn error(tasks: &str) -> String {
    Suite::from_json(TOOLS, tasks).unwrap_err().to_string()
}

#[test]
fn a_file_with_a_bom_crlf_blank_lines_and_nulls_reads_like_a_clean_one() {
    let tasks = "\u{feff}\r\n{\"id\": 7, \"turns\": [{\"user\": \"x\", \"tools\": [\"s/b\", \"s/a\", \"s/b\"], \
                 \"steps\": null, \"assistant\": null}]}\r\n \r\n";
    let suite = Suite::from_json(TOOLS, tasks).unwrap();
    let [task] = suite.tasks() else { panic!("expected one task") };
    let called: Vec<_> = task.turns[0].steps.iter().map(|step| step.tool.as_str()).collect();
    assert_eq!((&*task.id, called), ("7", vec!["s/b", "s/a"]));
}

#[test]
fn errors_name_the_file_the_line_and_the_cause() {
    assert_eq!(
        error("\n{\"turns\": [{\"user\": \"x\", \"tools\": [\"s/c\"]}]}"),
        "tasks.jsonl, line 2: turn 1: the label `s/c` names no tool in tools.json; labels are `server/tool`"
    );
    assert_eq!(
        error("\n\n{\"turns\": [{\"user\": \"x\", \"tool\": []}]}"),
        "tasks.jsonl, line 3: missing field `tools` at column 36"
    );
    let message = Suite::from_json("{}", "").unwrap_err().to_string();
    assert_eq!(message, "tools.json: the catalogue has no `servers` array");
}
