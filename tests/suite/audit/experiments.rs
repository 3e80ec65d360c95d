use serde_json::json;
use tool_attention::audit::{Suite, try_addition, try_removal};
use tool_attention::gate::{Policy, Precondition, Role, Rule};
use tool_attention::{Agent, ErrorKind, Gate};

fn suite() -> Suite {
    let tools = json!({"servers": [{"name": "s", "tools": [
        {"name": "forecast", "description": "Get the weather for the coming days."},
        {"name": "rain_radar", "description": "Show rain on a weather radar."},
        {"name": "wipe", "description": "Erase a disk."},
    ]}]});
    let tasks = [
        json!({"id": "picnic", "turns": [{"user": "Any rain in the weather?", "tools": ["s/forecast"]}]}),
        json!({"id": "storm", "turns": [
            {"user": "Hello.", "tools": []},
            {"user": "Show the radar.", "tools": [], "steps": [{"tool": "s/rain_radar"}]},
        ]}),
        json!({"id": "retire", "turns": [{"user": "Erase the disk.", "tools": ["s/wipe"]}]}),
    ];
    Suite::from_json(&tools.to_string(), &tasks.map(|task| task.to_string()).join("\n")).unwrap()
}

#[test]
fn a_removal_breaks_only_tasks_that_were_possible_before() {
    let before = Policy::new().role("r", Role::new().allow("*").deny("s/wipe"));
    let after = Policy::new().role("r", Role::new().allow("s/forecast"));
    assert_eq!(
        json!(try_removal(&suite(), &before, &after)),
        json!([{"role": "r", "tasks": 2, "broken": [{"task": "storm", "missing": ["s/rain_radar"]}]}])
    );
}

#[test]
fn a_removal_also_breaks_the_tasks_whose_tools_wait_for_the_removed_one() {
    let waits = |tool, first: &str| Rule::new(tool).precondition(Precondition::Succeeded(first.into()));
    let policy = |role| {
        let once = Rule::new("s/*").precondition(!Precondition::Succeeded("s/absent".into()));
        let rules =
            Policy::new().rule(waits("s/forecast", "s/rain_radar")).rule(waits("s/wipe", "s/forecast"));
        rules.rule(once).role("r", role)
    };
    let all = Role::new().allow("*");
    let removals = try_removal(&suite(), &policy(all.clone()), &policy(all.deny("s/rain_radar")));
    let broken: Vec<_> = removals[0].broken.iter().map(|broken| &broken.task).collect();
    assert_eq!(broken, ["picnic", "storm", "retire"]);
}

#[test]
fn a_proposed_tool_has_tasks_that_need_it_and_tools_that_it_displaces() {
    let suite = suite();
    let gate = Gate::new(suite.registry().clone());
    let addition = |id| try_addition(&suite, &gate, &Agent::new(), id);
    assert_eq!(
        json!(addition("s/rain_radar").unwrap()),
        json!({
            "tool": "s/rain_radar", "needed_by": ["storm"], "intrusions": 1,
            "displaced": [{"tool": "s/forecast", "outranked": 1, "pushed_out": 0}],
        })
    );
    assert_eq!(addition("s/wipe").unwrap().displaced, []);
    assert_eq!(addition("s/absent").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(addition("wipe").unwrap_err().kind(), ErrorKind::NotFound);
}
