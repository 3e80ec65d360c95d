//! Typos, queries that nothing fits, and the names that are suggested.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule};
use tool_attention::score::{Conversation, Query};
use tool_attention::{Agent, Error, ErrorKind, Gate, IntentScorer, ToolRegistry};

use super::{host, host_under};
use crate::host::*;

fn servers() -> Vec<(&'static str, Vec<Value>)> {
    let note = json!({"note": {"type": "string", "description": "Why, to send to the owner by email."}});
    vec![
        ("web", vec![tool("take_screenshot", "Capture the page."), tool("click", "Press a button.")]),
        (
            "git",
            vec![tool("create_branch", "Start a branch."), tool("log", "List commits."), tool("status", "")],
        ),
        (
            "disk",
            vec![tool_with("delete_file", "Delete a file. Leaves a message.", note), tool("move_file", "")],
        ),
        ("chat", vec![tool("post_message", "Post to a channel.")]),
        ("sky", vec![tool("forecast", "Прогноз погоды на неделю.")]),
    ]
}

#[test]
fn a_slip_of_the_keyboard_finds_the_tool() {
    let host = host(&servers());
    for (query, id) in [
        ("screenshto", "web/take_screenshot"),
        ("take a screnshot", "web/take_screenshot"),
        ("sxreenshot", "web/take_screenshot"),
        ("brnach", "git/create_branch"),
        ("git brranch", "git/create_branch"),
        ("rbanch", "git/create_branch"),
        ("chanel", "chat/post_message"),
        ("пргоноз", "sky/forecast"),
    ] {
        let reply = host.clone().search(query);
        assert_eq!(loaded(&reply).first(), Some(&id), "{query}: {}", reply.text());
        assert!(reply.text().contains("Searched for:"), "{}", reply.text());
    }
    for (query, name) in [
        ("vranch", "git__create_branch"),
        ("movie", "disk__move_file"),
        ("select:screenshto", "web__take_screenshot"),
    ] {
        let reply = host.clone().search(query);
        assert!(reply.loaded().is_empty() && reply.text().contains(name), "{query}: {}", reply.text());
    }
}

#[test]
fn a_hidden_tool_lends_no_spelling_and_hides_no_slip() {
    let mut servers = servers();
    let open = host(&servers);
    servers.push(("secret", vec![tool("payroll_brnach", "Run the payroll.")]));
    let scoped = host_under(Policy::new().rule(Rule::new("secret/*").scope("admin")), &servers);
    for query in ["payrlol", "brnach", "select:payrol"] {
        assert_eq!(scoped.clone().search(query).text(), open.clone().search(query).text());
    }
}

#[test]
fn weak_matches_are_named_and_not_loaded() {
    let host = host(&servers());
    for query in ["email the quarterly invoice", "delete alarm"] {
        let reply = host.clone().search(query);
        assert!(
            reply.loaded().is_empty() && reply.text().starts_with("No tool fits well"),
            "{}",
            reply.text()
        );
        assert!(reply.text().contains("disk__delete_file"));
    }
    assert_eq!(loaded(&host.clone().search("delete notes.txt"))[0], "disk/delete_file");
    assert_eq!(loaded(&host.clone().search("+disk email the invoice"))[0], "disk/delete_file");
}

#[test]
fn a_word_that_every_tool_has_still_fits() {
    let tools =
        (0..200).map(|n| tool(&format!("t{n}"), "Read the balance of one of the many accounts.")).collect();
    assert_eq!(host(&[("bank", tools)]).search("balance").loaded().len(), 5);
}

#[test]
fn a_scorer_on_a_scale_of_its_own_is_believed() {
    struct Faint(usize);
    impl IntentScorer for Faint {
        fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
            Ok(Box::new(Self(registry.tools().len())))
        }

        fn score(&self, _: &Query<'_>) -> Result<Vec<f32>, Error> {
            Ok((0..self.0).map(|tool| if tool == 0 { 0.01 } else { 0.0 }).collect())
        }
    }
    let mut host = Host::new(Gate::builder(registry(&servers())).scorer(Faint(0)).build().unwrap());
    assert_eq!(
        loaded(&reply(host.check("find_tools", json!({"query": "say hello"})))),
        ["chat/post_message"]
    );
}

#[test]
fn only_names_that_are_really_close_are_suggested() {
    let mut host = host_under(Policy::new().rule(Rule::new("chat/*").scope("admin")), &servers());
    for name in ["chat__post_message", "git__push", "disk__delete_folder_recursively", "send_email"] {
        let refused = reply(host.check(name, json!({})));
        assert!(!refused.text().contains("similar names"), "{}", refused.text());
    }
    for (name, meant) in [
        ("gti__create_branch", "git__create_branch"),
        ("default_api.git__log", "git__log"),
        ("git__branch_create", "git__create_branch"),
        ("web__screenshot", "web__take_screenshot"),
    ] {
        let refused = reply(host.check(name, json!({})));
        assert!(refused.text().contains(&format!("similar names: {meant}.")), "{}", refused.text());
    }
}

#[test]
fn explain_takes_the_names_that_prefetch_takes() {
    let mut servers = servers();
    servers.push(("other", vec![tool("log", "")]));
    let mut host = host(&servers);
    let conversation = Conversation::new().user("make a branch");
    let by_id = host.gate.explain(&Agent::new(), &conversation, "git/create_branch").unwrap().to_string();
    for name in ["git__create_branch", "create_branch", "mcp__git__create_branch"] {
        assert_eq!(host.gate.explain(&Agent::new(), &conversation, name).unwrap().to_string(), by_id);
        host.loader.explain(&host.gate, &host.agent, &host.request, name).unwrap();
        host.loader.prefetch(&host.gate, name).unwrap();
    }
    let error = host.gate.explain(&Agent::new(), &conversation, "log").unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("other/log"), "{error}");
}

fn shared(suite: &str, file: &str) -> String {
    let folder = std::path::PathBuf::from(std::env::var("TOOL_ATTENTION_SHARED").unwrap());
    std::fs::read_to_string(folder.join("suites").join(suite).join(file)).unwrap()
}

fn shared_host(suite: &str) -> Host {
    let registry = ToolRegistry::builder().catalogue_json(&shared(suite, "tools.json")).unwrap();
    Host::new(Gate::new(registry.build().unwrap()))
}

fn find(host: &Host, query: &str) -> tool_attention::Reply {
    reply(host.clone().check("find_tools", json!({"query": query})))
}

#[test]
#[ignore = "needs the shared suites"]
fn among_real_tools_slips_are_found_and_foreign_tasks_load_nothing() {
    let host = shared_host("workday");
    for (query, word) in [
        ("screenshto", "screenshot"),
        ("brnach", "branch"),
        ("list isues", "issue"),
        ("kuberentes", "kubernetes"),
    ] {
        assert!(loaded(&find(&host, query))[0].contains(word), "{query}");
    }
    for query in
        ["book a flight to Paris", "send email", "order pizza", "stock price", "set an alarm", "play music"]
    {
        let reply = find(&host, query);
        assert!(reply.loaded().is_empty() && reply.text().len() < 1_000, "{query}: {}", reply.text());
    }
}

#[test]
#[ignore = "needs the shared suites"]
fn a_right_match_is_seldom_taken_for_a_weak_one() {
    let suites = [
        "workday",
        "livemcpbench",
        "bfcl-multi-turn",
        "metatool",
        "restbench",
        "functionchat-ko",
        "toollinkos",
        "mcpproxy",
    ];
    let turns = suites.map(|suite| {
        let first_turn = |line: &str| serde_json::from_str::<Value>(line).unwrap()["turns"][0].take();
        let all: Vec<_> = shared(suite, "tasks.jsonl").lines().map(first_turn).collect();
        all.iter().step_by(all.len().div_ceil(100)).cloned().collect::<Vec<_>>()
    });
    for (at, suite) in suites.into_iter().enumerate() {
        let host = shared_host(suite);
        let loads = |turn: &&Value| !find(&host, turn["user"].as_str().unwrap()).loaded().is_empty();
        let is_ranked = |turn: &&Value| {
            let best = host.gate.rank(&host.agent, turn["user"].as_str().unwrap(), 5);
            best.iter()
                .any(|(tool, _)| turn["tools"].as_array().unwrap().contains(&tool.id().as_str().into()))
        };
        let right: Vec<_> = turns[at].iter().filter(is_ranked).collect();
        let others = turns.iter().enumerate().filter(|(other, _)| *other != at);
        let foreign: Vec<_> = others.flat_map(|(_, turns)| turns.iter().step_by(8)).collect();
        let share =
            |turns: Vec<&Value>| turns.iter().copied().filter(loads).count() as f64 / turns.len() as f64;
        let (right, foreign) = (share(right), share(foreign));
        println!(
            "{suite}: loaded for {right:.2} of its well-ranked requests, and {foreign:.2} of other suites' requests"
        );
        assert!(right >= 0.88 && foreign <= right - 0.1, "{suite}");
    }
}
