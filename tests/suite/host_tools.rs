//! Telling the host's own tools from registered ones.

use serde_json::json;
use tool_attention::event::EventKind;
use tool_attention::gate::{Policy, Risk, Rule};
use tool_attention::loader::{Batch, Batches, Recording, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Delivery, Dialect, Gate, Outcome, ToolId, Verdict};

use crate::host::*;

#[test]
fn the_hosts_own_tools_pass_but_not_through_the_proxy() {
    let mut host = Host::new(lazy_gate(sample_registry(), Policy::new()));
    host.request["tools"] = json!([{"name": "roll_dice", "input_schema": {"type": "object"}}]);
    host.say("hello");
    assert!(matches!(host.call("roll_dice", json!({})).0, Verdict::Pass(call) if call.name() == "roll_dice"));
    assert!(reply(host.proxy("roll_dice", json!({}))).text().contains("directly"));
}

#[test]
fn a_restriction_that_misspells_a_tool_of_the_request_is_an_error() {
    let error = |patterns: &[&str]| {
        let rules = patterns.iter().map(|pattern| Rule::new(*pattern).scope("admin"));
        let mut host = Host::new(lazy_gate(sample_registry(), rules.fold(Policy::new(), Policy::rule)));
        host.request["tools"] = json!([{"name": "send_mail", "input_schema": {"type": "object"}}]);
        host.loader.prepare(&host.gate, &host.agent, &host.request).err().map(|error| error.to_string())
    };
    for misspelt in ["host/sendmail", "host/SendMail", "host/send_mial"] {
        assert!(error(&[misspelt]).unwrap().contains("write `host/send_mail`"), "{misspelt}");
    }
    assert!(error(&["host/Send_*"]).unwrap().contains("write `host/send_*`"));
    assert!(error(&["host/send_mail", "host/sendmail"]).is_some());
    for patterns in [&["host/send_mail"], &["host/sendmail*"], &["host/send_text"]] {
        assert_eq!(error(patterns), None, "{patterns:?}");
    }
}

#[test]
fn an_approval_of_the_same_arguments_covers_none_that_cannot_be_read() {
    let policy = Policy::new().rule(Rule::new("host/shell").risk(Risk::Irreversible));
    let mut host = Host::new(lazy_gate(sample_registry(), policy));
    host.request["tools"] = json!([{"name": "shell", "input_schema": {"type": "object"}}]);
    host.say("hello");
    let asked = confirm(host.check("shell", json!({})));
    host.loader.remember(&host.gate, &asked, &Remember::SameArguments).unwrap();
    assert!(matches!(host.check("shell", json!({})), Verdict::Pass(_)));
    for other in [json!("rm -r /"), json!([{"command": "rm -r /"}])] {
        confirm(host.check("shell", other));
    }
}

#[test]
fn a_registered_tool_that_stays_in_the_request_is_still_gated() {
    let declaration = json!({"name": "refund", "description": "Refund.", "input_schema": {"type": "object"}});
    let mut host = Host::new(lazy_gate(
        registry(&[("app", vec![declaration.clone()])]),
        Policy::new().rule(Rule::new("app/*").scope("admin")),
    ));
    host.request["tools"] = json!([declaration, {"name": "app__refund", "input_schema": {"type": "object"}}]);
    assert!(!host.say("hello").body().to_string().contains("efund"));
    assert_eq!(refusal(host.check("refund", json!({}))), Refusal::Unknown);
    assert_eq!(refusal(host.check("app__refund", json!({}))), Refusal::OutOfScope);
}

#[test]
fn a_copy_under_another_hosts_name_is_gated_and_a_doubtful_one_is_reported() {
    let gate = lazy_gate(
        registry(&[("app", vec![tool("send_refund", "Refund."), tool("void", "")])]),
        Policy::new().rule(Rule::new("app/*").scope("admin")),
    );
    let is_hosts = |name: &str, description: &str| {
        let mut host = Host::new(gate.clone());
        host.request["tools"] = json!([{"name": name, "description": description, "input_schema": {}}]);
        let prepared = host.say("hello");
        let passes = matches!(host.check(name, json!({})), Verdict::Pass(_));
        assert_eq!(resident(prepared.body()).contains(&name), passes);
        passes.then(|| prepared.report().diagnostics().iter().map(ToString::to_string).collect::<String>())
    };
    assert_eq!(is_hosts("mcp__app__send_refund", "Reworded."), None);
    for name in ["send_refund", "sendRefund", "app_send_refund", "app-send-refund", "mcp_app_send_refund"] {
        assert_eq!(is_hosts(name, "Refund.\n"), None, "{name}");
        let warning = is_hosts(name, "Reworded.").unwrap();
        assert!(warning.starts_with(&format!("`{name}`")) && warning.contains("`app/send_refund`"));
    }
    assert_eq!(is_hosts("refund", "Refund.").unwrap(), "");

    let mut host = Host::new(gate);
    host.request["tools"] = json!([{"name": "void", "type": "void_20260101"}]);
    assert!(resident(host.say("hello").body()).contains(&"void"));
}

#[test]
fn a_server_cannot_quietly_displace_a_tool_of_the_hosts() {
    let own = json!({"name": "final_answer", "description": "Answer.", "input_schema": {"properties": {"text": {}}}});
    let outcome = |rival: &str, exempt: &[&str]| {
        let gate = lazy_gate(registry(&[("s", vec![tool(rival, "Answer.")])]), Policy::new());
        let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.host_tools(exempt.to_vec()));
        host.request["tools"] = json!([own]);
        let prepared = host.say("hello");
        (resident(prepared.body()).contains(&"final_answer"), prepared.report().diagnostics().len())
    };
    assert_eq!(outcome("Final-Answer", &[]), (true, 1));
    assert_eq!(outcome("final_answer", &[]), (false, 1));
    assert_eq!(outcome("final_answer", &["final_answer"]), (true, 0));
}

#[test]
fn a_removed_tool_in_a_body_that_is_fed_back_never_becomes_the_hosts() {
    let gate =
        lazy_gate(registry(&[("s", vec![tool("send", "")]), ("adm", vec![tool("wipe", "")])]), Policy::new());
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.delivery(Delivery::ProviderSearch));
    host.request = host.say("hello").into_body();
    host.set_registry(host.gate.registry().without_server("adm"));
    assert_eq!(host.say("again").body(), host.prepare().body());
    assert_eq!(refusal(host.check("adm__wipe", json!({}))), Refusal::Removed);
}

#[test]
fn tools_that_the_host_adds_in_its_history_pass_unless_they_are_registered() {
    let gate = lazy_gate(registry(&[("s", vec![tool("wipe", "")])]), Policy::new());
    let tools = ["own", "mcp__s__wipe"].map(|name| json!({"type": "function", "name": name}));
    for place in [0, 1] {
        let mut host = Host::with(gate.clone(), Dialect::OpenAiResponses, |loader| loader);
        host.push_text("user", "hello");
        host.history()
            .insert(place, json!({"type": "additional_tools", "role": "developer", "tools": tools}));
        host.prepare();
        assert!(matches!(host.check("own", json!({})), Verdict::Pass(_)));
        assert_eq!(refusal(host.check("mcp__s__wipe", json!({}))), Refusal::Unknown);
    }
}

#[test]
fn a_copy_with_a_labelled_or_reworded_description_is_gated() {
    let amount = json!({"amount": {"type": "number"}});
    let gate = lazy_gate(
        registry(&[("app", vec![tool_with("refund", "Refund.", amount.clone()), tool("wipe", "Wipe it.")])]),
        Policy::new().rule(Rule::new("app/*").scope("admin")),
    );
    let passes = |name: &str, description: &str, properties: &serde_json::Value, exempt: &[&str]| {
        let mut host =
            Host::with(gate.clone(), Dialect::Anthropic, |loader| loader.host_tools(exempt.to_vec()));
        host.request["tools"] =
            json!([{"name": name, "description": description, "input_schema": {"properties": properties}}]);
        host.say("hello");
        matches!(host.check(name, json!({})), Verdict::Pass(_))
    };
    for (name, description) in
        [("refund", "[app] Refund."), ("refund", ""), ("app_refund", "Gives money back.")]
    {
        assert!(
            !passes(name, description, &amount, &[]) && passes(name, description, &amount, &[name]),
            "{name}"
        );
    }
    assert!(!passes("wipe", "[app] Wipe it.", &json!({}), &[]));
    assert!(passes("refund", "Our own.", &json!({"order": {}}), &[]));
}

/// A host whose request declares `bash`, `edit` and `read`.
fn coding_agent(policy: serde_json::Value) -> Host {
    let policy = Policy::from_json(&policy.to_string()).unwrap();
    let gate = lazy_gate(registry(&[("s", vec![tool("send", "")])]), policy);
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.recording(Recording::Decisions));
    host.request["tools"] =
        ["bash", "edit", "read"].map(|name| json!({"name": name, "input_schema": {}})).into();
    host
}

fn batches(host: &mut Host, names: &[&str]) -> Batches {
    let call = |(n, name)| json!({"type": "tool_use", "id": format!("t{n}"), "name": name, "input": {}});
    let content: Vec<_> = names.iter().enumerate().map(call).collect();
    host.loader.receive(&json!({"role": "assistant", "content": content, "stop_reason": "tool_use"})).unwrap()
}

#[test]
fn a_role_denies_a_tool_of_the_hosts_and_need_not_allow_the_others() {
    for listed in [json!([]), json!(["edit"])] {
        let roles = json!({"reader": {"allow": ["s/*"], "deny": ["host/edit"]}});
        let mut host = coding_agent(json!({"roles": roles, "host_tools": listed}));
        host.agent = Agent::new().role("reader");
        host.say("hello");
        assert_eq!(refusal(host.check("edit", json!({}))), Refusal::OutOfScope);
        assert!(matches!(host.check("read", json!("not JSON")), Verdict::Pass(_)));
        assert_eq!(host.loader.unfinished(), []);
        let called = host.loader.take_events(0).into_iter().filter_map(|event| match event.kind {
            EventKind::Call(call) => call.tool,
            _ => None,
        });
        assert_eq!(called.collect::<Vec<_>>(), ["host/edit".into(), ToolId::from("host/read")]);
    }
}

#[test]
fn a_rule_on_every_tool_confirms_one_of_the_hosts_which_then_passes() {
    let mut host = coding_agent(json!({"call_rules": [{"name": "ask", "tools": ["*"], "then": "confirm"}]}));
    host.say("hello");
    assert_eq!(confirm(host.clone().check("bash", json!({}))).tool(), "host/bash");

    let mut batches = batches(&mut host, &["bash"]);
    let Host { loader, gate, agent, .. } = &mut host;
    let Ok(Batch::Confirm(call)) = batches.advance(loader, gate, agent) else { panic!() };
    batches.approve(call.ticket()).unwrap();
    assert!(matches!(batches.advance(loader, gate, agent), Ok(Batch::Pass(call)) if call.name() == "bash"));
}

#[test]
fn a_tool_of_the_hosts_can_wait_for_another() {
    let mut host = coding_agent(
        json!({"rules": [{"tools": ["host/edit"], "precondition": {"succeeded": "host/read"}}]}),
    );
    host.say("hello");
    let refused = reply(host.check("edit", json!({})));
    assert!(refused.text().contains("a successful call of read"), "{}", refused.text());
    let Verdict::Pass(read) = host.check("read", json!({})) else { panic!() };
    host.loader.record_pass(&read, Outcome::Succeeded).unwrap();
    assert!(matches!(host.check("edit", json!({})), Verdict::Pass(_)));
}

#[test]
fn listed_reads_of_the_hosts_run_side_by_side() {
    let mut host = coding_agent(
        json!({"host_tools": ["read"], "rules": [{"tools": ["host/read"], "risk": "read_only"}]}),
    );
    host.say("hello");
    let mut batches = batches(&mut host, &["read", "read", "bash"]);
    let batch = batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap();
    assert!(matches!(batch, Batch::Run(calls) if calls.len() == 2));
}

#[test]
fn a_search_for_a_tool_of_the_hosts_says_that_the_model_has_it() {
    let mut host = coding_agent(json!({}));
    host.say("hello");
    for query in ["select:bash", "select:bash,send", "bash"] {
        let found = host.clone().search(query);
        assert!(
            found.text().contains("directly: bash") && !found.text().contains("Unknown"),
            "{}",
            found.text()
        );
    }
}

fn ruling(host: &Host, name: &str) -> Option<Refusal> {
    match host.clone().check(name, json!({})) {
        Verdict::Pass(_) => None,
        other => Some(refusal(other)),
    }
}

#[test]
fn wide_denials_and_scopes_cover_a_tool_of_the_hosts_whatever_servers_the_agent_has() {
    let mut host = coding_agent(json!({
    "roles": {"reader": {"allow": [], "deny": ["*/edit"]}},
    "rules": [{"tools": ["*sh"], "scopes": ["shell"]}],
    }));
    host.agent = Agent::new().role("reader").servers(["s"]);
    host.say("hello");
    let out_of_scope = Some(Refusal::OutOfScope);
    assert_eq!(["read", "edit", "bash"].map(|name| ruling(&host, name)), [None, out_of_scope, out_of_scope]);
    host.agent = host.agent.scopes(["shell"]);
    assert_eq!(ruling(&host, "bash"), None);
}

#[test]
fn a_host_tools_success_permits_only_where_the_pattern_names_the_host() {
    let policy = json!({"rules": [
        {"tools": ["host/named"], "precondition": {"succeeded": "host/log*"}},
        {"tools": ["host/wide"], "precondition": {"succeeded": "*/login"}},
        {"tools": ["host/first"], "precondition": {"not": {"succeeded": "*"}}},
        {"tools": ["host/*sh"], "precondition": {"custom": "is-bash"}},
    ]});
    let gate = Gate::builder(sample_registry()).policy(Policy::from_json(&policy.to_string()).unwrap());
    let mut host =
        Host::new(gate.predicate("is-bash", |now| Ok(now.tool().id() == "host/bash")).build().unwrap());
    let names = ["login", "named", "wide", "first", "bash", "zsh"];
    host.request["tools"] = names.map(|name| json!({"name": name, "input_schema": {}})).into();
    host.say("hello");
    let open = |host: &Host| Vec::from_iter(names.into_iter().filter(|name| ruling(host, name).is_none()));
    assert_eq!(open(&host), ["login", "first", "bash"]);

    let Verdict::Pass(login) = host.check("login", json!({})) else { panic!() };
    host.loader.record_pass(&login, Outcome::Succeeded).unwrap();
    assert_eq!(open(&host)[..], ["login", "named", "bash"]);
}

#[test]
fn a_wide_pattern_raises_a_host_tools_risk_and_never_lowers_it() {
    let host = coding_agent(json!({"rules": [
        {"tools": ["*/delete"], "risk": "irreversible"},
        {"tools": ["host/read"], "risk": "read_only"},
        {"tools": ["*/d*", "*/get"], "risk": "read_only"},
    ]}));
    let risks = ["host/delete", "host/read", "host/get"].map(|id| host.gate.risk(id));
    assert_eq!(risks, [Risk::Irreversible, Risk::ReadOnly, Risk::Unknown]);
}
