//! What the gate loads ahead, and what the model is shown of the rest.

use serde_json::json;
use tool_attention::event::PrefixBreak;
use tool_attention::gate::{Policy, Precondition, Reason, Role, Rule, Settings};
use tool_attention::score::Conversation;
use tool_attention::wire::{Message, Refusal};
use tool_attention::{Agent, Dialect, ErrorKind, Gate, LazyLoader, ToolCall};

use crate::host::*;

fn selected(gate: &Gate, agent: &Agent, text: &str) -> Vec<String> {
    gate.select(agent, &Conversation::new().user(text))
        .unwrap()
        .tools()
        .map(|tool| tool.id().to_string())
        .collect()
}

fn gate(policy: Policy, settings: Settings) -> Gate {
    Gate::builder(sample_registry()).policy(policy).settings(settings).build().unwrap()
}

#[test]
fn policy_applies_before_the_top_k_cut() {
    let top_one = Settings::new().threshold(0.0).top_k(1);
    let gate = gate(Policy::new().rule(Rule::new("billing/list_invoices").scope("finance")), top_one);
    assert_eq!(
        selected(&gate, &Agent::new().scopes(["finance"]), "list invoices"),
        ["billing/list_invoices"]
    );
    assert_eq!(selected(&gate, &Agent::new(), "list invoices"), ["billing/get_invoice"]);
}

#[test]
fn every_tool_has_a_reason() {
    let policy = Policy::new()
        .rule(Rule::new("calendar/list_events").pin())
        .rule(Rule::new("customers/*").scope("pii"))
        .rule(Rule::new("billing/refund_payment").precondition(Precondition::Milestone("verified".into())))
        .rule(Rule::new("shipping/track_parcel").companion("chat/list_channels"));
    let gate = gate(policy, Settings::new().threshold(0.01).top_k(1));
    let conversation = Conversation::new().user("track parcel");
    let selection = gate.select(&Agent::new(), &conversation).unwrap();
    assert_eq!(selection.decisions().count(), gate.registry().tools().len());
    for (id, reason) in [
        ("calendar/list_events", Reason::Pinned),
        ("shipping/track_parcel", Reason::Relevant),
        ("chat/list_channels", Reason::Companion),
        ("shipping/book_pickup", Reason::BeyondTopK),
        ("calendar/create_event", Reason::BelowThreshold),
        ("billing/refund_payment", Reason::PreconditionUnmet),
        ("customers/get_customer", Reason::OutOfScope),
    ] {
        assert_eq!(selection.decision(id).unwrap().reason, reason, "{id}");
    }
    let explain = |id| gate.explain(&Agent::new(), &conversation, id).unwrap();
    assert_eq!(explain("customers/get_customer").denial.unwrap(), "it requires the scope `pii`");
    assert!(
        explain("shipping/track_parcel")
            .terms
            .iter()
            .any(|(term, weight)| term.contains("parcel") && *weight > 0.0)
    );
}

#[test]
fn the_token_budget_takes_a_tool_and_its_companions_together_or_not_at_all() {
    let tokens = sample_registry().get("shipping/track_parcel").unwrap().tokens();
    let settings = Settings::new().threshold(0.0).top_k(1).token_budget(tokens);
    assert_eq!(
        selected(&gate(Policy::new(), settings.clone()), &Agent::new(), "track parcel"),
        ["shipping/track_parcel"]
    );
    let gate =
        gate(Policy::new().rule(Rule::new("shipping/track_parcel").companion("orders/get_order")), settings);
    let selection = gate.select(&Agent::new(), &Conversation::new().user("track parcel")).unwrap();
    assert_eq!(selection.tools().count(), 0);
    assert_eq!(selection.decision("shipping/track_parcel").unwrap().reason, Reason::OverBudget);
}

#[test]
fn settings_out_of_range_are_refused() {
    for settings in [
        Settings::new().threshold(f32::NAN),
        Settings::new().threshold(28.0),
        Settings::new().miss_cost(-1.0),
    ] {
        assert_eq!(
            Gate::builder(sample_registry()).settings(settings).build().unwrap_err().kind(),
            ErrorKind::Configuration
        );
    }
}

#[test]
fn pins_do_not_use_up_k() {
    let tools = vec![
        tool("submit_answer", "Submit the answer, converted to text."),
        tool("convert_units", "Convert miles and other units."),
        tool("nap", "Wait."),
    ];
    let gate = Gate::builder(registry(&[("app", tools)]))
        .policy(Policy::new().rule(Rule::new("app/submit_answer").pin()));
    let gate = gate.settings(Settings::new().top_k(1)).build().unwrap();
    assert_eq!(selected(&gate, &Agent::new(), "convert 3 miles"), ["app/submit_answer", "app/convert_units"]);
}

#[test]
fn a_small_catalogue_is_sent_whole_with_no_search_tool() {
    let mut tools: Vec<_> = (0..12).map(|n| tool(&format!("other_{n}"), "Something else.")).collect();
    tools.push(tool("parcel_track", "Find where a parcel is."));
    let mut host = Host::with(Gate::new(registry(&[("post", tools)])), Dialect::Anthropic, |loader| {
        loader.cache_markers(false)
    });
    let prepared = host.say("where is parcel 88?");
    let names = resident(prepared.body());
    assert!(names[..13].iter().all(|name| name.starts_with("post__")) && names[13..] == ["read_result"]);
    assert_eq!(prepared.body()["messages"], host.request["messages"]);
    run(host.check("post__parcel_track", json!({})));
}

#[test]
fn in_a_large_catalogue_the_match_is_loaded_ahead_and_the_other_servers_are_named() {
    let mut host = Host::without_signatures(Gate::new(sample_registry()));
    let prepared = host.say("where is parcel 88?");
    assert_eq!(resident(prepared.body()), ["find_tools", "call_tool", "read_result"]);
    assert!(host.is_loaded("shipping/track_parcel"));
    let index = declared(prepared.body())[0]["description"].as_str().unwrap();
    assert!(index.contains("before you call it") && index.contains("billing") && index.contains("calendar"));
    let explained =
        host.loader.explain(&host.gate, &host.agent, &host.request, "shipping/track_parcel").unwrap();
    assert_eq!(explained.decision.reason, Reason::Relevant);
}

#[test]
fn a_small_catalogue_withholds_a_waiting_tool_and_delivers_it_without_a_break() {
    let policy =
        Policy::new().rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/login".into())));
    let mut host = Host::new(
        Gate::builder(registry(&[("s", vec![tool("login", ""), tool("pay", "")])]))
            .policy(policy)
            .build()
            .unwrap(),
    );
    let first = host.say("hello");
    assert_eq!(resident(first.body()), ["find_tools", "call_tool", "s__login", "read_result"]);
    let (_, second) = host.call("s__login", json!({}));
    assert!(appended(host.dialect, &first, &second).contains("s__pay"));
    run(host.proxy("s__pay", json!({})));
}

#[test]
fn a_small_catalogue_that_grows_breaks_the_prefix_once_and_says_so() {
    let mut host = Host::new(Gate::new(registry(&[("a", vec![tool("one", "")])])));
    host.say("hello");
    host.replace_server("b", vec![tool("two", "")]);
    let second = host.say("again");
    assert_eq!(second.report().prefix_break(), Some(PrefixBreak::CatalogueGrew));
    host.replace_server("c", vec![tool("three", "")]);
    appended(host.dialect, &second, &host.say("and again"));
    for name in ["a__one", "b__two", "c__three"] {
        run(host.proxy(name, json!({})));
    }
}

#[test]
fn the_index_has_summaries_names_or_servers_whichever_fits() {
    let index = |settings: Settings| {
        let prepared = Host::without_signatures(gate(Policy::new(), settings)).say("hello");
        declared(prepared.body())[0]["description"].as_str().unwrap().to_owned()
    };
    assert!(index(Settings::paper()).contains(r#"__close_ticket // "Mark a ticket as solved.""#));
    assert!(
        index(Settings::new().index_budget(450))
            .contains("chat__list_channels, chat__post_message, chat__read_channel")
    );
    assert!(index(Settings::new().index_budget(120)).contains("chat (3 tools): The team's chat."));
    assert!(
        index(Settings::new().index_budget(20))
            .ends_with("billing (5 tools)\ncalendar (3 tools)\nand 7 more servers")
    );
}

#[test]
fn without_the_search_tool_every_permitted_tool_is_sent_in_full() {
    let policy = Policy::new().role("courier", Role::new().allow("shipping/track_parcel"));
    let mut host =
        Host::with(eager_gate(sample_registry(), policy), Dialect::Anthropic, |loader| loader.search(false));
    host.agent = Agent::new().role("courier");
    assert_eq!(resident(host.say("hello").body()), ["shipping__track_parcel", "read_result"]);
    assert_eq!(refusal(host.check("find_tools", json!({"query": "x"}))), Refusal::Unknown);
}

#[test]
fn a_later_step_of_the_request_is_still_offered_after_a_result() {
    let more = vec![tool("memo_find", "Find a memo."), tool("translate_text", "Translate a text.")];
    let mut host =
        Host::without_signatures(Gate::new(sample_registry().with_server("office", &json!(more)).unwrap()));
    host.say("find the memo and translate it");
    let call = host.model_calls("office__memo_find", json!({}));
    let call = run(host.loader.check(&host.gate, &host.agent, &call));
    assert!(host.answer(call.reply(r#"{"id":4}"#)).body().to_string().contains("Translate a text."));
    assert!(host.is_loaded("office/translate_text"));
}

#[test]
fn the_host_prefetches_by_any_unambiguous_name_but_not_past_the_policy() {
    let mut host =
        Host::new(lazy_gate(sample_registry(), Policy::new().rule(Rule::new("customers/*").scope("pii"))));
    for name in ["orders/get_order", "chat__post_message", "set_price", "erase_customer"] {
        host.loader.prefetch(&host.gate, name).unwrap();
    }
    assert_eq!(host.loader.prefetch(&host.gate, "nope").unwrap_err().kind(), ErrorKind::NotFound);
    let prepared = host.say("hello");
    let loaded: Vec<_> =
        prepared.report().loaded().iter().map(|decision| (decision.tool.name(), decision.reason)).collect();
    assert_eq!(loaded, ["get_order", "post_message", "set_price"].map(|name| (name, Reason::Prefetched)));
    assert!(!prepared.body().to_string().contains("erase_customer"));
}

#[test]
fn a_companion_follows_once_its_precondition_is_met() {
    let policy = Policy::new().rule(Rule::new("reports/start_export").companion("reports/get_export")).rule(
        Rule::new("reports/get_export").precondition(Precondition::Succeeded("reports/start_export".into())),
    );
    let mut host = Host::new(eager_gate(sample_registry(), policy));
    host.say("hello");
    assert_eq!(loaded(&host.search("select:start_export")), ["reports/start_export"]);
    run(host.proxy("reports__start_export", json!({"table": "orders"})));
    assert!(host.is_loaded("reports/get_export"));
}

#[test]
fn utilisation_is_flagged_only_when_tools_push_it_down() {
    let report = |floor: f64, system: usize, task: usize| {
        let mut host =
            Host::with(lazy_gate(sample_registry(), Policy::new()), Dialect::Anthropic, |loader| {
                loader.utilisation_floor(floor)
            });
        host.request["system"] = "four".repeat(system).into();
        let prepared = host.say(&"four".repeat(task));
        let report = prepared.report();
        assert!(
            (report.utilisation() - task as f64 / (task + system + report.tool_tokens()) as f64).abs() < 1e-9
        );
        report.is_crowded()
    };
    assert!(report(0.3, 10, 100));
    assert!(!report(0.05, 10, 100));
    assert!(!report(0.3, 10, 10_000));
    assert!(!report(0.3, 10_000, 100));
}

#[test]
fn the_neutral_step_appends_and_takes_up_a_search() {
    let (gate, agent) = (Gate::new(sample_registry()), Agent::new());
    let mut loader = LazyLoader::builder(None).signatures(false).build().unwrap();
    let mut history = vec![Message::system("Be brief."), Message::user("track parcel 88")];
    let first = loader.step(&gate, &agent, &history).unwrap();
    assert_eq!(
        first.tools().iter().map(|tool| tool.name()).collect::<Vec<_>>(),
        ["find_tools", "call_tool", "read_result"]
    );
    let (position, text) = first.additions().next().unwrap();
    assert!(position == 2 && text.contains("shipping__track_parcel"));

    let found = reply(loader.check(
        &gate,
        &agent,
        &ToolCall::new("c1", "find_tools", json!({"query": "select:create_coupon"})),
    ));
    history.extend([Message::assistant(""), Message::user("").result("c1", found.text())]);
    let second = loader.step(&gate, &agent, &history).unwrap();
    assert!(second.additions().eq(first.additions()));
    assert!(loader.is_loaded(&gate, "billing/create_coupon"));
}
