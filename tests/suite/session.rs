//! Sessions: the gate for a host that sees calls but no messages.

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::loader::{Recording, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Call, Gate, Outcome, Reply, Session, ToolCall, ToolRegistry, Verdict};

fn tool(name: &str, description: &str) -> Value {
    let properties = json!({"order": {"type": "string", "description": "The order's number."}});
    let annotations = json!({"destructiveHint": name.starts_with("delete")});
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}, "annotations": annotations})
}

struct Host {
    gate: Gate,
    agent: Agent,
    session: Session,
}

impl Host {
    fn with(tools: impl IntoIterator<Item = Value>, policy: Value) -> Self {
        let registry = ToolRegistry::default().with_server("shop", &tools.into_iter().collect()).unwrap();
        let policy = Policy::from_json(&policy.to_string()).unwrap();
        Self {
            gate: Gate::builder(registry).policy(policy).build().unwrap(),
            agent: Agent::new(),
            session: Session::new(),
        }
    }

    fn new(policy: Value) -> Self {
        Self::with(
            ["verify_order", "refund_order", "delete_order"].map(|name| tool(name, "Works on an order.")),
            policy,
        )
    }

    fn tools(&mut self) -> Vec<Value> {
        self.session.tools(&self.gate, &self.agent).unwrap()
    }

    fn index(&mut self) -> String {
        self.tools().iter().map(|tool| format!("{}\n", tool["description"].as_str().unwrap())).collect()
    }

    /// Every call has the same id.
    fn send(&mut self, name: &str, arguments: Value) -> Verdict {
        self.session.check(&self.gate, &self.agent, &ToolCall::new("1", name, arguments))
    }

    fn call(&mut self, name: &str, arguments: Value) -> Verdict {
        self.send("call_tool", json!({"name": format!("shop__{name}"), "arguments": arguments}))
    }

    fn select(&mut self, name: &str) -> Reply {
        reply(self.send("find_tools", json!({"query": format!("select:shop__{name}")})))
    }

    #[track_caller]
    fn run(&mut self, name: &str, outcome: Outcome) {
        let call = runs(self.call(name, json!({})));
        self.session.record_call(&call, outcome).unwrap();
    }

    #[track_caller]
    fn refusal(&mut self, name: &str) -> Refusal {
        reply(self.call(name, json!({}))).refusal().unwrap()
    }

    #[track_caller]
    fn ask_to_delete(&mut self, order: &str) -> Call {
        let Verdict::Confirm(call) = self.call("delete_order", json!({"order": order})) else {
            panic!("not asked")
        };
        call
    }
}

#[track_caller]
fn reply(verdict: Verdict) -> Reply {
    let Verdict::Reply(reply) = verdict else { panic!("{verdict:?}") };
    reply
}

#[track_caller]
fn runs(verdict: Verdict) -> Call {
    let Verdict::Run(call) = verdict else { panic!("{verdict:?}") };
    call
}

#[test]
fn a_second_search_gives_the_definition_again() {
    let mut host = Host::new(json!({}));
    let first = host.select("delete_order");
    assert!(first.text().contains("The order's number."));
    assert_eq!(host.select("delete_order"), first);
}

#[test]
fn identical_calls_with_one_id_are_new_calls() {
    let mut host = Host::new(json!({}));
    host.session = Session::new().recording(Recording::Decisions);
    (0..3).for_each(|_| host.run("refund_order", Outcome::Succeeded));
    assert_eq!(host.session.take_events(0).len(), 6);
}

#[cfg(feature = "validate")]
#[test]
fn a_repeated_refusal_reads_like_the_first() {
    let mut host = Host::new(json!({}));
    for (name, arguments) in [("absent", json!({})), ("refund_order", json!({"order": []}))] {
        let replies = [(); 3].map(|()| reply(host.call(name, arguments.clone())));
        assert!(
            replies.iter().all(|reply| reply.is_error() && !reply.text().contains("Stop")),
            "{replies:?}"
        );
    }
    host.select("delete_order");
    for _ in 0..3 {
        let call = host.ask_to_delete("7");
        assert_eq!(host.session.deny(&call, "No.").unwrap().text(), "This call was not approved. No.");
    }
}

#[test]
fn a_tool_that_must_be_read_is_refused_once_for_each_definition() {
    let mut host = Host::new(json!({}));
    assert!(host.index().contains("Load first: shop__delete_order"));
    for (description, refusal) in
        [("Deletes an order.", Refusal::NotLoaded), ("Deletes its invoices too.", Refusal::Changed)]
    {
        host.gate = Host::with([tool("delete_order", description)], json!({})).gate;
        let refused = reply(host.call("delete_order", json!({"order": "7"})));
        assert_eq!(refused.refusal(), Some(refusal));
        assert!(refused.text().contains("call it again") && refused.text().contains(description));
        host.ask_to_delete("7");
    }
}

#[test]
fn a_key_that_a_signature_lacks_is_refused_as_a_guess() {
    let mut host = Host::new(json!({}));
    let refused = reply(host.call("refund_order", json!({"order": "7", "dry_run": true})));
    assert_eq!(refused.refusal(), Some(Refusal::InvalidArguments));
    assert!(refused.text().contains("The order's number."));
}

#[test]
fn preconditions_and_quotas_hold_after_any_number_of_calls_in_bounded_memory() {
    let mut host = Host::new(json!({
        "rules": [{"tools": ["shop/refund_order"], "precondition": {"succeeded": "shop/verify_order"}}],
        "call_rules": [{"name": "two", "tools": ["shop/refund_order"], "then": "refuse", "unless": {"calls_at_most": 2}}],
    }));
    host.run("verify_order", Outcome::Unknown);
    assert_eq!(host.refusal("refund_order"), Refusal::PreconditionUnmet);
    host.run("verify_order", Outcome::Succeeded);
    host.run("refund_order", Outcome::Unknown);
    host.select("delete_order");
    let waiting = host.ask_to_delete("7");

    let mut grow = || {
        let calls = || (0..2_048).for_each(|_| host.run("verify_order", Outcome::Failed));
        allocation_counter::measure(calls).bytes_current
    };
    // The first rounds fill the ledger, and settle its capacity.
    let growth = [(); 5].map(|()| grow());
    assert!(growth[3] + growth[4] < growth[0] / 10, "{growth:?}");

    host.run("refund_order", Outcome::Succeeded);
    assert!(reply(host.call("refund_order", json!({}))).is_error());
    assert!(host.session.approve(&host.gate, &host.agent, &waiting).unwrap().is_ok());
}

#[test]
fn approvals_outlast_other_calls_and_cover_only_what_was_approved() {
    let mut host = Host::new(json!({}));
    host.select("delete_order");
    let (first, twin) = (host.ask_to_delete("7"), host.ask_to_delete("7"));
    host.run("verify_order", Outcome::Succeeded);
    let approved = host.session.approve(&host.gate, &host.agent, &first).unwrap().unwrap();
    assert!(host.session.approve(&host.gate, &host.agent, &first).is_err());
    assert!(host.session.record_call(&twin, Outcome::Succeeded).is_err());
    host.session.record_call(&approved, Outcome::Succeeded).unwrap();

    host.session.remember(&host.gate, &twin, &Remember::SameArguments).unwrap();
    host.session.approve(&host.gate, &host.agent, &twin).unwrap().unwrap();
    runs(host.call("delete_order", json!({"order": "7"})));
    host.ask_to_delete("8");
}

#[test]
fn a_session_lists_what_waits_and_what_it_remembers_and_can_revoke_that() {
    let mut host = Host::new(json!({}));
    host.select("delete_order");
    let asked = host.ask_to_delete("7");
    assert_eq!(host.session.pending(), std::slice::from_ref(&asked));
    host.session.remember(&host.gate, &asked, &Remember::Tool).unwrap();
    host.session.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    assert_eq!(host.session.pending(), []);
    runs(host.call("delete_order", json!({"order": "8"})));

    let [approval] = &host.session.approvals(&host.gate)[..] else { panic!("one approval was remembered") };
    assert!(host.session.revoke(approval) && !host.session.revoke(approval));
    host.ask_to_delete("8");
}

#[test]
fn the_list_follows_the_role_and_survives_an_outage() {
    let mut host = Host::new(json!({"roles": {"clerk": {"allow": ["shop/verify_order"]}}}));
    assert!(host.session.tools(&host.gate, &host.agent).is_err());
    host.agent = Agent::new().role("clerk");
    assert!(host.index().contains("shop__verify_order(order?)") && !host.index().contains("refund"));
    assert_eq!(host.refusal("refund_order"), Refusal::OutOfScope);

    let before = host.tools();
    host.gate = host.gate.with_registry(host.gate.registry().with_server_unavailable("shop")).unwrap();
    assert_eq!(host.tools(), before);
    assert_eq!(host.refusal("verify_order"), Refusal::Unavailable);
}

#[test]
fn an_index_of_any_size_fits_descriptions_of_2_kb() {
    for (count, has_signatures) in [(0, true), (3, true), (70, true), (900, true), (2_200, false)] {
        let names: Vec<_> =
            (0..count).map(|n| format!("{}_order_{n}", ["delete", "update"][n % 2])).collect();
        let mut host = Host::with(names.iter().map(|name| tool(name, "")), json!({}));
        let tools = host.tools();
        assert!(tools.len() <= 40);
        for tool in &tools {
            let (name, description) = (tool["name"].as_str().unwrap(), tool["description"].as_str().unwrap());
            assert!(description.len() <= 2_000);
            assert_eq!(tool["annotations"]["readOnlyHint"], name != "call_tool");
            if name.starts_with("tool_index_") {
                assert_eq!(reply(host.send(name, json!({}))).text(), description);
            }
        }
        let index = host.index();
        let mut listed: Vec<_> =
            index.split([' ', ',', '(', '\n']).filter_map(|word| word.strip_prefix("shop__")).collect();
        listed.retain(|name| name.contains("_order_"));
        assert_eq!(listed.len(), count);
        assert!(names.iter().all(|name| listed.contains(&name.as_str())));
        let mut deleting = index.lines().filter(|line| line.contains("shop__delete"));
        assert!(!has_signatures || deleting.all(|line| line.starts_with("Load first: ")));
        if count > 0 {
            assert_eq!(matches!(host.call("update_order_1", json!({})), Verdict::Run(_)), has_signatures);
        }
    }
}

fn annotated() -> Vec<Value> {
    let mut tools =
        ["read_order", "refund_order", "delete_order", "ship_order"].map(|name| tool(name, "Works."));
    tools[0]["annotations"] = json!({"readOnlyHint": true});
    tools[0]["_meta"] = json!({"shop/desk": 7});
    tools[3]["annotations"] = json!({});
    tools.into()
}

#[test]
fn each_call_tool_lists_its_own_risk_and_refuses_a_higher_one() {
    let once = json!({"name": "once", "tools": ["shop/refund_order"], "then": "refuse", "unless": {"calls_at_most": 1}});
    let mut host = Host::with(annotated(), json!({"trusted_servers": ["shop"], "call_rules": [once]}));
    let tools = host.tools();
    let carriers = [("call_read_tool", "read"), ("call_write_tool", "refund"), ("call_tool", "ship")];
    for (at, (carrier, verb)) in carriers.into_iter().enumerate() {
        let listing =
            |tool: &&Value| tool["description"].as_str().unwrap().contains(&format!("shop__{verb}_order("));
        let [tool] = tools.iter().filter(listing).collect::<Vec<_>>()[..] else {
            panic!("{verb}: {tools:?}")
        };
        assert_eq!(tool["name"], carrier);
        assert_eq!(tool["annotations"]["readOnlyHint"], at == 0);
        assert_eq!(tool["annotations"]["destructiveHint"], at == 2);
    }
    assert!(host.select("read_order").text().ends_with("Use call_read_tool for: shop__read_order"));
    host.select("delete_order");

    let mut send = |carrier, name: &str| host.send(carrier, json!({"name": name, "arguments": {}}));
    for (carrier, name, needed) in [
        ("call_read_tool", "shop__refund_order", "call_write_tool"),
        ("call_read_tool", "shop/ship_order", "call_tool"),
        ("call_write_tool", "shop__ship_order", "call_tool"),
        ("call_write_tool", "shop__delete_order", "call_tool"),
    ] {
        let refused = reply(send(carrier, name));
        assert!(refused.is_error() && refused.text().ends_with(&format!("through {needed}.")), "{refused:?}");
    }
    carriers.iter().for_each(|(carrier, _)| drop(runs(send(carrier, "shop__read_order"))));
    // The refusal has not used up the quota.
    runs(send("call_write_tool", "shop__refund_order"));
    let nested = json!({"name": "call_tool", "arguments": {"name": "shop__ship_order", "arguments": {}}});
    assert!(reply(host.send("call_read_tool", nested)).is_error());
}

#[test]
fn an_untrusted_claim_to_only_read_opens_no_call_tool() {
    let mut host = Host::with(annotated(), json!({}));
    assert!(host.tools().iter().all(|tool| tool["name"] != "call_read_tool"));
    assert!(
        reply(host.send("call_read_tool", json!({"name": "shop__read_order", "arguments": {}}))).is_error()
    );
}

#[test]
fn real_tools_keep_their_definitions_follow_the_role_and_need_no_search() {
    let mut host =
        Host::with(annotated(), json!({"roles": {"clerk": {"allow": ["shop/read_*", "shop/delete_*"]}}}));
    host.agent = Agent::new().role("clerk");
    let tools = host.session.real_tools(&host.gate, &host.agent, |_| true).unwrap();
    let mut read = annotated().remove(0);
    read["name"] = "shop__read_order".into();
    assert_eq!((tools.len(), &tools[0]["name"], &tools[1]), (2, &json!("shop__delete_order"), &read));
    assert!(matches!(host.send("shop__delete_order", json!({})), Verdict::Confirm(_)));
    assert!(reply(host.send("shop__ship_order", json!({}))).is_error());
}
