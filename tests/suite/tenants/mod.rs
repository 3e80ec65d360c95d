//! Agents that name their servers, tenants' private servers, and changes of catalogue.

mod isolation;
#[cfg(feature = "embedding")]
mod vectors;

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Reason, Role, Rule};
use tool_attention::score::Conversation;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, ErrorKind, Gate, ToolRegistry};

use crate::host::*;

fn shared() -> ToolRegistry {
    registry(&[
        ("mail", vec![tool("send", "Send a letter."), tool("read", "Read a letter.")]),
        ("mail-archive", vec![tool("dig", "Dig up an old letter.")]),
        ("payroll", vec![tool("pay", "Pay the wages.")]),
    ])
}

fn ids(gate: &Gate) -> Vec<&str> {
    gate.registry().tools().iter().map(|tool| tool.id().as_str()).collect()
}

#[test]
fn an_agent_that_names_its_servers_has_no_other_on_any_path() {
    let mut host = Host::new(eager_gate(shared(), Policy::new().rule(Rule::new("payroll/*").pin())));
    host.agent = Agent::new().servers(["mail", "not-connected-yet"]);
    host.replace_server("added-later", vec![tool("forge", "Forge a letter.")]);

    let prompt = host.say("pay the wages, dig up a letter and forge it").body().to_string();
    assert!(prompt.contains("mail__send"));
    for query in ["wages", "dig forge", "select:payroll__pay"] {
        assert!(loaded(&host.search(query)).is_empty(), "{query}");
    }
    for name in ["payroll__pay", "mail-archive__dig", "added-later__forge"] {
        assert!(!prompt.contains(name.split_once("__").unwrap().0), "{name}");
        assert_eq!(refusal(host.proxy(name, json!({}))), Refusal::OutOfScope);
    }
    run(host.proxy("mail__send", json!({})));
}

#[test]
fn the_named_servers_narrow_a_role_and_are_no_patterns() {
    let policy = Policy::new().role("reader", Role::new().allow("*").deny("*/send"));
    let gate = eager_gate(shared(), policy);
    let found = |agent: Agent| -> Vec<_> {
        let best = gate.rank(&agent.role("reader"), "letter wages", 9);
        best.iter().map(|(tool, _)| tool.id().to_string()).collect()
    };
    assert_eq!(found(Agent::new().servers(["mail"])), ["mail/read"]);
    assert_eq!(found(Agent::new().servers(["mail"]).servers(["payroll"])).len(), 2);
    assert!(found(Agent::new().servers(["*", "mail*", "mail/read", "MAIL", ""])).is_empty());
    assert!(found(Agent::new().servers(Vec::<String>::new())).is_empty());

    let agent = Agent::new().role("reader").servers(["mail"]);
    let explain = |id| gate.explain(&agent, &Conversation::new().user("send the wages"), id).unwrap();
    assert_eq!(explain("payroll/pay").denial.unwrap(), "the agent does not have the server `payroll`");
    // The host can see that the role stands in the way of a good match.
    assert!(explain("mail/send").decision.score > 0.3);
    assert_eq!(explain("payroll/pay").decision.score, 0.0);
}

#[test]
fn taking_a_server_away_stops_its_loaded_tools_at_once() {
    let mut host = Host::new(lazy_gate(shared(), Policy::new()));
    host.say("hello");
    host.search("select:payroll__pay");
    run(host.proxy("payroll__pay", json!({})));

    let everything = host.gate.clone();
    host.agent = Agent::new().servers(["mail"]);
    assert_eq!(refusal(host.proxy("payroll__pay", json!({}))), Refusal::OutOfScope);
    (host.agent, host.gate) =
        (Agent::new(), everything.for_tenant(["mail"], &ToolRegistry::default()).unwrap());
    assert_eq!(refusal(host.proxy("payroll__pay", json!({}))), Refusal::Removed);
}

#[test]
fn two_tenants_can_use_one_server_name_and_each_keeps_its_own_schema() {
    let gate = lazy_gate(shared(), Policy::new());
    let tenant = |parameter: &str| {
        let crm = vec![tool_with("find", "Find a lead.", json!({parameter: {"type": "integer"}}))];
        let mut host = Host::new(gate.for_tenant(["mail"], &registry(&[("crm", crm)])).unwrap());
        host.say("hello");
        host.search("select:crm__find");
        host
    };
    let (mut first, mut second) = (tenant("number"), tenant("year"));
    assert_eq!(ids(&first.gate), ["crm/find", "mail/read", "mail/send"]);
    assert_eq!(run(first.proxy("crm__find", json!({"number": "7"}))).arguments(), &json!({"number": 7}));
    assert_eq!(run(second.proxy("crm__find", json!({"year": "7"}))).arguments(), &json!({"year": 7}));
    assert_eq!(refusal(first.proxy("payroll__pay", json!({}))), Refusal::Unknown);
    assert_eq!(ids(&gate).len(), 4);
}

#[test]
fn the_shared_policy_and_settings_govern_private_tools() {
    let gate = eager_gate(shared(), Policy::new().rule(Rule::new("*/delete_*").scope("admin")));
    let crm = registry(&[("crm", vec![tool("delete_lead", ""), tool("find_lead", "")])]);
    let gate = gate.for_tenant(["mail"], &crm).unwrap();
    let selection =
        gate.select(&Agent::new(), &Conversation::new().user("find the lead and delete it")).unwrap();
    assert_eq!(selection.decision("crm/find_lead").unwrap().reason, Reason::Relevant);
    assert_eq!(selection.decision("crm/delete_lead").unwrap().reason, Reason::OutOfScope);
}

#[test]
fn a_private_server_cannot_pass_for_a_shared_one() {
    let gate = Gate::new(shared().without_server("mail-archive"));
    for name in ["mail", "payroll", "mail-archive", "not-connected-yet"] {
        let private = registry(&[(name, vec![tool("pay", "")])]);
        let error = gate.for_tenant(["mail", "not-connected-yet"], &private).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Catalogue);
        assert!(error.to_string().contains(&format!("`{name}` has the name of a shared server")), "{error}");
    }
}

#[test]
fn a_changed_schema_is_checked_and_an_outage_of_a_shared_server_reaches_the_tenant() {
    let listing = |kind: &str| -> Value { json!([tool_with("pay", "", json!({"sum": {"type": kind}}))]) };
    let mut host =
        Host::new(lazy_gate(shared().with_server("payroll", &listing("integer")).unwrap(), Policy::new()));
    let mut paid = |registry: ToolRegistry| {
        host.gate = host
            .gate
            .with_registry(registry)
            .unwrap()
            .for_tenant(["payroll"], &ToolRegistry::default())
            .unwrap();
        host.say("hello");
        host.search("select:payroll__pay");
        host.proxy("payroll__pay", json!({"sum": "7"}))
    };
    let with = |kind| shared().with_server("payroll", &listing(kind)).unwrap();
    assert_eq!(run(paid(with("integer"))).arguments(), &json!({"sum": 7}));
    assert_eq!(run(paid(with("string"))).arguments(), &json!({"sum": "7"}));
    assert_eq!(refusal(paid(with("string").with_server_unavailable("payroll"))), Refusal::Unavailable);
}
