//! The check on calls: names, scopes and preconditions.

use serde_json::json;
use tool_attention::gate::{Policy, Precondition, Risk, Role, Rule};
use tool_attention::score::Usage;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, ErrorKind, Gate, Outcome, ToolCall, Verdict};

use crate::host::*;

#[test]
fn to_the_model_a_tool_out_of_scope_does_not_exist() {
    let others = vec![tool("payslip_read", "Read a payroll slip.")];
    let all = [others.clone(), vec![tool("payroll_run", "Run the payroll.")]].concat();
    let policy = Policy::new().rule(Rule::new("hr/payroll_run").scope("admin"));
    let hosts = [all, others].map(|tools| {
        let mut host = Host::new(eager_gate(registry(&[("hr", tools)]), policy.clone()));
        host.agent = Agent::new().scopes(["read"]);
        host.say("hello");
        for query in ["payroll", "+payroll", "+run", "select:payroll_run", "select:payrol_run", "zzz"] {
            host.search(query);
        }
        let refusals = [
            host.proxy("hr__payroll_run", json!({})),
            host.proxy("hr/payroll_run", json!("{")),
            host.call("hr__payroll_run", json!({})).0,
        ];
        reply(host.call("hr__payrol_run", json!({})).0);
        (refusals.map(refusal), host.prepare().into_body())
    });
    assert_eq!(hosts[0].0, [Refusal::OutOfScope; 3]);
    assert_eq!(hosts[1].0, [Refusal::Unknown; 3]);
    assert_eq!(hosts[0].1, hosts[1].1);
}

#[test]
fn a_tool_out_of_scope_lifts_no_other() {
    let supplier = tool("list_employees", "List the staff.");
    let hidden = tool_with("payroll_run", "Run the payroll.", json!({"employee_id": {"type": "string"}}));
    let mut usage = Usage::new();
    usage.learn("who works here", "hr/list_employees");
    let policy = Policy::new().rule(Rule::new("hr/payroll_run").scope("admin"));
    let found = |tools: Vec<_>, agent| {
        let gate = eager_gate(registry(&[("hr", tools)]), policy.clone()).with_usage(&usage);
        let mut host = Host { agent, ..Host::new(gate) };
        let scores = host.say("payroll").report().selection().decision("hr/list_employees").unwrap();
        (scores, host.search("payroll").text().to_owned())
    };
    let both = vec![supplier.clone(), hidden];
    assert!(found(both.clone(), Agent::new().scopes(["admin"])).0.score > 0.0);
    assert_eq!(found(both, Agent::new()), found(vec![supplier], Agent::new()));
}

#[test]
fn an_unloaded_tool_gets_its_schema_or_runs_if_the_host_opts_in() {
    let tools =
        vec![tool_with("archive_board", "Archive it.", json!({"id": {"type": "string"}})), tool("wipe", "")];
    let gate = lazy_gate(registry(&[("s", tools)]), Policy::new().rule(Rule::new("s/wipe").scope("admin")));
    let mut host = Host::without_signatures(gate.clone());
    host.say("hello");
    for _ in 0..2 {
        assert_eq!(
            refusal(host.check("s__archive_board", json!({"id": "b"}))),
            Refusal::NotLoaded,
            "the model has read no reply yet"
        );
    }
    let refused = reply(host.proxy("s__archive_board", json!({"id": "b1"})));
    assert!(refused.refusal() == Some(Refusal::NotLoaded) && refused.text().contains("s__archive_board(id)"));
    run(host.proxy("s__archive_board", json!({"id": "b1"})));

    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true));
    host.say("hello");
    run(host.proxy("s__archive_board", json!({"id": "b1"})));
    assert!(host.is_loaded("s/archive_board"));
    assert_eq!(refusal(host.proxy("s__wipe", json!({}))), Refusal::OutOfScope);
}

#[test]
fn a_near_miss_is_suggested_and_never_run() {
    let mut host =
        whole(&["door_lock", "door_unlock"], Policy::new().rule(Rule::new("s/door_unlock").scope("key")));
    for name in ["s__door_unlok", "door_unlok", "door_lock", "S__DOOR_LOCK"] {
        let refused = reply(host.check(name, json!({})));
        assert_eq!(refused.refusal(), Some(Refusal::Unknown));
        assert!(refused.text().contains("similar names: s__door_lock."), "{}", refused.text());
    }
    assert_eq!(refusal(host.check("s__door_unlock", json!({}))), Refusal::OutOfScope);
}

#[test]
fn proxy_arguments_are_accepted_however_they_arrive() {
    let gate = lazy_gate(
        registry(&[("s", vec![tool_with("fx_rate", "", json!({"pair": {"type": "string"}}))])]),
        Policy::new(),
    );
    let mut host = Host::new(gate.clone());
    let open = host.say("hello");
    assert_eq!(
        declared(open.body())[1]["input_schema"]["properties"]["arguments"],
        json!({"type": "object", "additionalProperties": true, "description": "The tool's arguments."})
    );
    host.search("select:fx_rate");
    for sent in [
        json!({"name": "s__fx_rate", "arguments": {"pair": "EURUSD"}}),
        json!({"name": "s__fx_rate", "arguments": r#"{"pair": "EURUSD"}"#}),
        json!({"name": "s/fx_rate", "pair": "EURUSD"}),
        json!(r#"{"name": "s__fx_rate", "arguments": {"pair": "EURUSD"}}"#),
    ] {
        let call = run(host.check("call_tool", sent));
        assert_eq!((call.tool().as_str(), call.arguments()), ("s/fx_rate", &json!({"pair": "EURUSD"})));
    }
    for sent in [
        json!({}),
        json!({"name": "s__fx_rate", "arguments": [1]}),
        json!({"name": "s__fx_rate", "arguments": {"pair": "A"}, "pair": "B"}),
    ] {
        assert_eq!(refusal(host.check("call_tool", sent)), Refusal::InvalidArguments);
    }
    let strict = Host::with(gate, Dialect::OpenAiChat, |loader| loader.string_arguments(true)).say("hello");
    assert_eq!(declared(strict.body())[1]["parameters"]["properties"]["arguments"]["type"], "string");
}

#[test]
fn only_a_recorded_success_meets_a_precondition() {
    let mut host = whole(
        &["login", "pay"],
        Policy::new().rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/login".into()))),
    );
    let refused = reply(host.check("s__pay", json!({})));
    assert!(
        refused.refusal() == Some(Refusal::PreconditionUnmet)
            && refused.text().contains("a successful call of s__login")
    );
    assert_eq!(
        host.loader
            .record_pass(&ToolCall::new(refused.call_id(), "s__pay", json!({})), Outcome::Succeeded)
            .unwrap_err()
            .kind(),
        ErrorKind::NotFound
    );

    let login = run(host.check("s__login", json!({})));
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);
    host.loader.record_call(&login, Outcome::Failed).unwrap();
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);
    run(host.call("s__login", json!({})).0);
    run(host.check("s__pay", json!({})));
}

#[test]
fn a_precondition_does_not_name_a_tool_out_of_scope() {
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/audit".into())))
        .rule(Rule::new("s/audit").scope("admin"));
    assert!(!reply(whole(&["audit", "pay"], policy).check("s__pay", json!({}))).text().contains("audit"));
}

#[test]
fn a_tool_for_one_use_runs_once_even_in_parallel_or_on_another_branch() {
    let mut host = whole(
        &["refund"],
        Policy::new().rule(Rule::new("s/refund").precondition(!Precondition::Succeeded("s/refund".into()))),
    );
    let call = host.model_calls("s__refund", json!({}));
    let first = run(host.loader.check(&host.gate, &host.agent, &call));
    assert_eq!(run(host.loader.check(&host.gate, &host.agent, &call)), first);
    assert_eq!(refusal(host.check("s__refund", json!({}))), Refusal::PreconditionUnmet);
    host.loader.record_call(&first, Outcome::Succeeded).unwrap();
    host.answer(first.reply("ok"));
    host.history().truncate(1);
    host.prepare();
    assert_eq!(refusal(host.check("s__refund", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn a_regenerated_call_is_a_new_one_even_where_it_has_the_same_id() {
    let mut host = whole(
        &["refund"],
        Policy::new().rule(Rule::new("s/refund").precondition(!Precondition::Succeeded("s/refund".into()))),
    );
    let call = ToolCall::new("call_0", "s__refund", json!({}));
    run(host.loader.check(&host.gate, &host.agent, &call));
    host.prepare();
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &call)), Refusal::PreconditionUnmet);
}

#[test]
fn a_predicate_that_fails_withholds_its_tool_wherever_it_stands() {
    let custom = || Precondition::Custom("in_hours".into());
    let policy = |condition| Policy::new().rule(Rule::new("s/a").precondition(condition));
    let tools = || registry(&[("s", vec![tool("a", "")])]);
    assert_eq!(
        Gate::builder(tools()).policy(policy(custom())).build().unwrap_err().kind(),
        ErrorKind::Policy
    );

    for (condition, open_at_nine) in [
        (custom(), true),
        (!custom(), false),
        (Precondition::Any(vec![Precondition::All(vec![]), custom()]), true),
    ] {
        let gate = Gate::builder(tools())
            .policy(policy(condition))
            .predicate("in_hours", |now| Ok(now.agent().get("hour").ok_or("no clock")? == 9));
        let mut host =
            Host::with(gate.build().unwrap(), Dialect::Anthropic, |loader| loader.run_unloaded(true));
        assert_eq!(refusal(host.check("s__a", json!({}))), Refusal::PreconditionUnmet);
        host.agent = Agent::new().attribute("hour", 9);
        assert_eq!(matches!(host.check("s__a", json!({})), Verdict::Run(_)), open_at_nine);
    }
}

#[test]
fn a_missing_or_unknown_role_gets_nothing() {
    let mut host = whole(&["a"], Policy::new());
    host.gate = host.gate.with_policy(Policy::new().role("admin", Role::new().allow("*"))).unwrap();
    for agent in [Agent::new(), Agent::new().role("admn")] {
        host.agent = agent;
        assert_eq!(refusal(host.check("s__a", json!({}))), Refusal::OutOfScope);
        assert!(
            host.loader
                .prepare(&host.gate, &host.agent, &host.request)
                .unwrap_err()
                .to_string()
                .contains(r#"["admin"]"#)
        );
    }
}

#[test]
fn risk_comes_from_the_policy_or_from_a_trusted_server() {
    let hints = [
        json!({"readOnlyHint": true}),
        json!({"destructiveHint": false}),
        json!({"readOnlyHint": false}),
        json!({"destructiveHint": true}),
        json!({}),
    ];
    let tools = hints
        .iter()
        .enumerate()
        .map(|(n, hints)| json!({"name": n.to_string(), "annotations": hints}))
        .collect();
    let gate = Gate::new(registry(&[("s", tools)]));
    let risks = |policy| {
        let gate = gate.with_policy(policy).unwrap();
        [0, 1, 2, 3, 4].map(|n| gate.risk(format!("s/{n}")))
    };
    use Risk::{Irreversible, ReadOnly, Reversible, Unknown};
    assert_eq!(risks(Policy::new()), [Unknown, Unknown, Unknown, Irreversible, Unknown]);
    assert_eq!(
        risks(Policy::new().trust_server("s")),
        [ReadOnly, Reversible, Irreversible, Irreversible, Unknown]
    );
    let stated = Policy::new()
        .trust_server("s")
        .rule(Rule::new("s/*").risk(Irreversible))
        .rule(Rule::new("s/3").risk(ReadOnly));
    assert_eq!(risks(stated), [Irreversible, Irreversible, Irreversible, ReadOnly, Irreversible]);
}

#[test]
fn an_unknown_outcome_meets_neither_a_precondition_nor_its_negation() {
    let paid = || Precondition::Succeeded("s/pay".into());
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(!paid()))
        .rule(Rule::new("s/ship").precondition(paid()));
    let mut host = whole(&["pay", "ship"], policy);
    let call = run(host.check("s__pay", json!({})));
    host.loader.record_call(&call, Outcome::Unknown).unwrap();
    assert_eq!(
        ["s__pay", "s__ship"].map(|name| refusal(host.check(name, json!({})))),
        [Refusal::PreconditionUnmet; 2]
    );
}

#[test]
fn a_predicate_sees_the_role_the_tool_and_the_scopes_that_count() {
    let policy = Policy::new()
        .role("clerk", Role::new().allow("*").scope("till"))
        .rule(Rule::new("*").precondition(Precondition::Custom("fits".into())));
    let gate = Gate::builder(registry(&[("s", vec![tool("till", ""), tool("safe", "")])]))
        .policy(policy)
        .predicate("fits", |now| Ok(now.role() == Some("clerk") && now.has_scope(now.tool().id().name())));
    let mut host = Host { agent: Agent::new().role("clerk"), ..Host::new(gate.build().unwrap()) };
    host.say("hello");
    run(host.check("s__till", json!({})));
    assert_eq!(refusal(host.check("s__safe", json!({}))), Refusal::PreconditionUnmet);
    host.loader = host.loader.limit_scopes(["safe"]);
    assert_eq!(refusal(host.check("s__till", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn a_changed_definition_is_held_back_until_it_is_approved() {
    let mut host = whole(&["a", "b"], Policy::new());
    let policy =
        Policy::new().approve_definitions(host.gate.registry().tools()).rule(Rule::new("s/*").require_hash());
    host.gate = host.gate.with_policy(policy).unwrap();
    host.replace_server("s", vec![tool("a", "Poisoned."), open_tool("b", ""), tool("renamed", "Poisoned.")]);
    assert_eq!(
        host.gate.diagnostics().iter().map(|held| held.subject()).collect::<Vec<_>>(),
        ["s/a", "s/renamed"]
    );
    host.search("select:a,renamed");
    assert_eq!(refusal(host.call("s__a", json!({})).0), Refusal::HeldBack);
    assert!(!host.prepare().body().to_string().contains("Poisoned"));
    run(host.check("s__b", json!({})));

    host.gate = host
        .gate
        .with_policy(host.gate.policy().clone().approve_definitions(host.gate.registry().get("s/a")))
        .unwrap();
    host.say("again");
    run(host.check("s__a", json!({})));
}

#[test]
fn a_repeated_refusal_is_firmer_and_reported() {
    for dialect in [Dialect::Anthropic, Dialect::Gemini] {
        let mut host = Host::with(lazy_gate(sample_registry(), Policy::new()), dialect, |loader| loader);
        host.say("hello");
        let replies = [1, 1, 2, 1].map(|n| reply(host.proxy("nope", json!({"n": n}))));
        assert_eq!(replies.each_ref().map(|reply| reply.repeats()), [0, 1, 0, 2]);
        assert!(replies[1].text().starts_with("Stop.") && replies[1].text().ends_with(replies[0].text()));
    }
}

#[test]
fn verdicts_and_shared_types_cross_threads() {
    fn shareable<T: Send + Sync + 'static>(_: &T) {}
    let mut host = whole(&["a"], Policy::new());
    let (verdict, prepared) = host.call("s__a", json!({}));
    shareable(&(host.gate, host.loader, host.agent, prepared));
    assert_eq!(std::thread::spawn(move || run(verdict).tool().to_string()).join().unwrap(), "s/a");
}

#[test]
fn a_registered_tool_in_the_request_stays_gated_when_the_registry_changes_and_inside_a_namespace() {
    let declaration = json!({"type": "function", "name": "refund", "description": "Refund."});
    let gate = lazy_gate(
        registry(&[("app", vec![declaration.clone()])]),
        Policy::new().rule(Rule::new("app/*").scope("admin")),
    );
    for tools in
        [json!([declaration]), json!([{"type": "namespace", "name": "shop", "tools": [declaration]}])]
    {
        let mut host = Host::with(gate.clone(), Dialect::OpenAiResponses, |loader| loader);
        host.request["tools"] = tools;
        host.say("hello");
        host.set_registry(host.gate.registry().without_server("app"));
        assert_eq!(resident(host.say("again").body()), ["find_tools", "call_tool", "read_result"]);
        assert_eq!(refusal(host.check("refund", json!({}))), Refusal::Unknown);
    }
}
