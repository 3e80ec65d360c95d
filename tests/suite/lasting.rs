//! A conversation that lasts: saves, branches, compaction, the cap, forks and retries.

use serde_json::{Value, json};
use tool_attention::event::PrefixBreak;
use tool_attention::gate::{Policy, Precondition, Reason, Risk, Rule};
use tool_attention::loader::Recording;
use tool_attention::wire::{Message, Refusal};
use tool_attention::{Agent, Delivery, Dialect, ErrorKind, Gate, LazyLoader, ToolCall, Verdict};

use crate::host::*;

/// `pay` needs an earlier `login`.
fn gate() -> Gate {
    let poll = tool_with(
        "poll",
        "Start a poll.",
        json!({"options": {"type": "array", "items": {"type": "string"}}}),
    );
    let tools = vec![
        poll,
        tool("login", "Sign in."),
        tool("pay", "Send money."),
        tool("idle", "Never used."),
        tool("wipe", ""),
    ];
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/login".into())))
        .rule(Rule::new("s/wipe").scope("admin").risk(Risk::Irreversible));
    lazy_gate(registry(&[("s", tools)]), policy)
}

fn logged_in(dialect: Dialect, delivery: Delivery) -> Host {
    let mut host = Host::with(gate(), dialect, |loader| {
        loader.signatures(false).delivery(delivery).recording(Recording::Decisions)
    });
    host.agent = Agent::new().scopes(["admin"]);
    host.say("hello");
    host.loader.prefetch(&host.gate, "idle").unwrap();
    host.say("sign me in");
    host.search("select:login,poll,wipe");
    run(host.call("s__login", json!({})).0);
    host
}

/// Opens a save of version 1, and then the save of the current version that it becomes.
fn migrated(saved: &Value) -> LazyLoader {
    assert_eq!(saved["version"], 1);
    let current = LazyLoader::from_json(&saved.to_string()).unwrap().to_json();
    let loader = LazyLoader::from_json(&current).unwrap();
    assert_eq!(loader.to_json(), current);
    loader
}

#[test]
fn format_1_opens_and_repeats_its_bytes() {
    let fixtures: Vec<Value> = serde_json::from_str(include_str!("../fixtures/loader-1.json")).unwrap();
    assert_eq!(fixtures.len(), 3);
    for fixture in fixtures {
        let (gate, agent) = (gate(), Agent::new().scopes(["admin"]));
        let mut loader = migrated(&fixture["loader"]);
        assert_eq!(loader.prepare(&gate, &agent, &fixture["request"]).unwrap().body(), &fixture["body"]);
        assert!(loader.is_loaded(&gate, "s/poll") && !loader.take_events(0).is_empty());
        let asked = loader.pending().remove(0);
        assert_eq!(loader.approve(&gate, &agent, &asked).unwrap().unwrap().tool(), "s/wipe");
    }
}

#[test]
fn format_1_keeps_its_successes_in_stored_compacted_and_edited_histories() {
    let fixtures: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/loader-1-histories.json")).unwrap();
    assert_eq!(fixtures.len(), 4);
    for fixture in fixtures {
        let (gate, agent, name) = (gate(), Agent::new(), &fixture["name"]);
        let mut loader = migrated(&fixture["loader"]);
        let retried = loader.prepare(&gate, &agent, &fixture["request"]).unwrap();
        assert_eq!((retried.body(), retried.report().prefix_break()), (&fixture["body"], None), "{name}");
        loader.prepare(&gate, &agent, &fixture["next"]).unwrap();
        let verdict = loader.check(&gate, &agent, &ToolCall::new("probe", "s__pay", json!({})));
        assert!(matches!(verdict, Verdict::Run(_)), "{name}: {verdict:?}");
    }
}

#[test]
fn a_stored_success_of_format_1_is_known_by_more_than_its_id() {
    let fixtures: Vec<Value> =
        serde_json::from_str(include_str!("../fixtures/loader-1-histories.json")).unwrap();
    let (gate, agent) = (gate(), Agent::new());
    let may_pay = |loader: &mut LazyLoader| {
        let verdict = loader.check(&gate, &agent, &ToolCall::new("probe", "s__pay", json!({})));
        !matches!(verdict, Verdict::Reply(reply) if reply.refusal() == Some(Refusal::PreconditionUnmet))
    };
    let (mut loader, mut request) = (migrated(&fixtures[0]["loader"]), fixtures[0]["request"].clone());
    request["previous_response_id"] = "resp_9".into();
    loader.announce_branch();
    loader.prepare(&gate, &agent, &request).unwrap();
    assert!(!may_pay(&mut loader));

    // The last stored message survives, so this could be a compaction, and only an announcement settles it.
    let mut loader = migrated(&fixtures[1]["loader"]);
    let texts =
        [("user", "hello"), ("user", "Summary: signed in."), ("assistant", "Done."), ("user", "thanks")];
    let request = json!({"input": texts.map(|(role, text)| json!({"role": role, "content": text}))});
    let mut silent = loader.clone();
    silent.prepare(&gate, &agent, &request).unwrap();
    assert!(!may_pay(&mut silent));
    loader.announce_compaction();
    loader.prepare(&gate, &agent, &request).unwrap();
    assert!(may_pay(&mut loader));
}

#[test]
fn format_2_keeps_its_place_in_a_stored_history() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/loader-2-stored.json")).unwrap();
    let (gate, agent) = (gate(), Agent::new());
    let mut loader = LazyLoader::from_json(&fixture["loader"].to_string()).unwrap();
    let retried = loader.prepare(&gate, &agent, &fixture["request"]).unwrap();
    assert_eq!((retried.body(), retried.report().prefix_break()), (&fixture["body"], None));
    run(loader.check(&gate, &agent, &ToolCall::new("probe", "s__pay", json!({}))));
}

/// A greeting, and a call of `login` with its result.
fn neutral_history() -> [Message<'static>; 3] {
    let call = ToolCall::new("c", "s__login", json!({"as": "me"}));
    [Message::user("hello"), Message::assistant("Wait.").call(&call), Message::user("").result("c", "ok")]
}

#[test]
fn format_1_opens_in_the_other_dialects_and_with_every_option() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/loader-1-options.json")).unwrap();
    let (gate, agent) = (gate(), Agent::new().scopes(["admin"]));
    for dialect in DIALECTS {
        let saved = &fixture[dialect.to_string()];
        let mut loader = migrated(&saved["loader"]);
        let prepared = loader.prepare(&gate, &agent, &saved["request"]).unwrap();
        assert_eq!((prepared.body(), prepared.report().prefix_break()), (&saved["body"], None));
        let mut check = |name| loader.check(&gate, &agent, &ToolCall::new("c", name, json!({"options": []})));
        assert_eq!(refusal(check("s__wipe")), Refusal::OutOfScope);
        assert_eq!(refusal(check("s__poll")), Refusal::AlreadyRan);
        assert!(matches!(check("ask_user"), Verdict::Pass(_)));
    }
    let step = migrated(&fixture["neutral"]).step(&gate, &agent, &neutral_history()).unwrap();
    assert_eq!((step.additions().count(), step.report().prefix_break()), (1, None));
}

#[test]
fn a_newer_or_damaged_save_is_a_clear_error() {
    let saved = logged_in(Dialect::Anthropic, Delivery::Proxy).loader.to_json();
    for (text, cause) in [
        (saved.replacen(r#""version":3"#, r#""version":4"#, 1), "upgrade tool-attention"),
        (saved[..saved.len() / 2].to_owned(), "damaged"),
        (saved.replace("Never used.", "Never  used."), "checksum"),
        ("{}".into(), "missing field `version`"),
    ] {
        let error = LazyLoader::from_json(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(
        LazyLoader::from_json(&" ".repeat(tool_attention::limits::SAVED_BYTES + 1)).unwrap_err().kind(),
        ErrorKind::Limit
    );
    let reformatted = serde_json::to_string_pretty(&serde_json::from_str::<Value>(&saved).unwrap()).unwrap();
    assert_eq!(LazyLoader::from_json(&format!("\u{feff}{reformatted}")).unwrap().to_json(), saved);
}

#[test]
fn a_branch_rolls_back_to_the_common_prefix() {
    let mut host = logged_in(Dialect::Anthropic, Delivery::Proxy);
    host.history().truncate(3);
    let regenerated = host.prepare();
    assert_eq!(regenerated.report().prefix_break(), Some(PrefixBreak::Branch));
    assert!(host.is_loaded("s/idle") && !host.is_loaded("s/login"));
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);

    host.history().truncate(2);
    assert!(!host.say("something else").body()["messages"].to_string().contains("Never used."));
    assert!(!host.is_loaded("s/idle"));
}

#[test]
fn compaction_drops_unused_tools_and_delivers_the_others_again() {
    let summarise: fn(&mut Host) = |host| host.history().retain(|message| message["role"] == "system");
    let announce: fn(&mut Host) = |host| host.loader.announce_compaction();
    for dialect in DIALECTS {
        let mut host = logged_in(dialect, Delivery::Proxy);
        summarise(&mut host);
        announce(&mut host);
        let compacted = host.say("Summary: the user is signed in.");
        assert_eq!(compacted.report().prefix_break(), Some(PrefixBreak::Compaction));
        let history = compacted.body()[history_key(dialect)].to_string();
        assert!(
            history.contains("Sign in.")
                && !history.contains("Never used.")
                && !history.contains("Start a poll.")
        );

        let refused = reply(host.clone().proxy("s__poll", json!({"option": "a"})));
        assert!(refused.refusal() == Some(Refusal::NotLoaded) && refused.text().contains("options"));
        assert_eq!(loaded(&host.search("select:poll,pay")), ["s/poll", "s/pay"], "the login still counts");

        let mut host = logged_in(dialect, Delivery::Proxy);
        announce(&mut host);
        assert!(!host.say("next").body()[history_key(dialect)].to_string().contains("Never used."));
        assert!(host.is_loaded("s/login") && !host.is_loaded("s/idle"));
    }
}

#[test]
fn truncation_and_cleared_results_are_noticed() {
    let mut host = logged_in(Dialect::Anthropic, Delivery::Proxy);
    let mut cleared = host.clone();
    host.history().drain(1..5);
    assert_eq!(host.say("next").report().prefix_break(), Some(PrefixBreak::Compaction));
    assert!(host.is_loaded("s/login") && !host.is_loaded("s/poll"));

    cleared.history()[4]["content"][0]["content"] = "[cleared]".into();
    let body = cleared.say("next").into_body();
    assert_eq!(
        body["messages"].to_string().matches("Start a poll.").count(),
        usize::from(cleared.is_loaded("s/poll"))
    );
    assert_eq!(body["messages"].to_string().matches("Sign in.").count(), 1);
}

#[test]
fn a_compaction_block_of_the_providers_unloads_what_precedes_it() {
    let mut host = logged_in(Dialect::Anthropic, Delivery::Proxy);
    let before = prompt(host.dialect, host.prepare().body());
    host.history()
        .push(json!({"role": "assistant", "content": [{"type": "compaction", "content": "Signed in."}]}));
    let after = prompt(host.dialect, host.say("next").body());
    assert!(after.starts_with(&before) && after.last().unwrap().contains("Sign in."));
    assert!(host.is_loaded("s/login") && !host.is_loaded("s/poll"));
}

#[test]
fn a_last_message_that_the_host_rewrites_loses_no_success() {
    let mut host = Host::new(gate());
    host.loader.prefetch(&host.gate, "login").unwrap();
    host.say("hello");
    host.say("sign me in (sent at noon)");
    host.history()[2]["content"] = "sign me in".into();
    run(host.call("s__login", json!({})).0);
    assert_eq!(loaded(&host.search("select:pay")), ["s/pay"]);
}

#[test]
fn the_cap_stops_loading_ahead_but_not_a_search() {
    let gate = eager_gate(sample_registry(), Policy::new().rule(Rule::new("calendar/list_events").pin()));
    let mut host =
        Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).loaded_token_cap(50));
    host.loader.prefetch(&host.gate, "list_channels").unwrap();
    let first = host.say("hello");
    let second = host.say("track parcel 88");
    assert_eq!(
        second.report().selection().decision("shipping/track_parcel").unwrap().reason,
        Reason::OverBudget
    );
    assert_eq!(host.search("select:track_parcel,get_order").loaded().len(), 2);
    appended(host.dialect, &first, &host.prepare());
    assert!(host.is_loaded("calendar/list_events") && host.is_loaded("chat/list_channels"));
}

#[test]
fn the_providers_limit_on_tools_stops_a_search_and_is_said() {
    let tools: Vec<_> = (0..140).map(|n| tool(&format!("t{n:03}"), "")).collect();
    let gate = lazy_gate(registry(&[("s", tools)]), Policy::new().rule(Rule::new("s/t0*").pin()));
    let mut host = Host::with(gate.clone(), Dialect::OpenAiChat, |loader| loader.delivery(Delivery::Append));
    host.say("hello");
    let names: Vec<_> = (100..127).map(|n| format!("t{n}")).collect();
    assert!(
        host.search(&format!("select:{}", names.join(","))).text().ends_with("a limit is reached: s__t126")
    );
    assert_eq!(resident(host.prepare().body()).len(), 128);

    let mut host = Host::with(gate, Dialect::OpenAiChat, |loader| loader.search(false));
    let unchanged = host.loader.to_json();
    assert_eq!(
        host.loader.prepare(&host.gate, &host.agent, &host.request).unwrap_err().kind(),
        ErrorKind::Limit
    );
    assert_eq!(host.loader.to_json(), unchanged);
}

#[test]
fn a_fork_narrows_the_scopes_and_leaves_its_parent_alone() {
    let mut parent = logged_in(Dialect::Anthropic, Delivery::Proxy);
    let (before, saved) = (parent.prepare(), parent.loader.to_json());
    let mut child = Host {
        loader: parent.loader.fork().limit_scopes(["read"]).fork().limit_scopes(["admin"]),
        ..parent.clone()
    };
    appended(child.dialect, &before, &child.say("take over"));
    assert_eq!(refusal(child.check("s__wipe", json!({}))), Refusal::OutOfScope);
    assert_eq!(loaded(&child.search("select:pay")), ["s/pay"]);

    let mut fresh = Host {
        loader: parent.loader.fork().limit_scopes(["read"]).fork_fresh(),
        agent: parent.agent.clone(),
        ..Host::new(gate())
    };
    assert!(!fresh.say("start").body().to_string().contains("wipe"));
    assert_eq!(refusal(fresh.check("s__login", json!({}))), Refusal::NotLoaded);
    assert_eq!(refusal(fresh.check("s__pay", json!({}))), Refusal::PreconditionUnmet);

    assert_eq!(parent.loader.to_json(), saved);
    confirm(parent.check("s__wipe", json!({})));
}

#[test]
fn a_retry_adds_nothing_and_a_body_that_is_fed_back_is_not_doubled() {
    for (dialect, delivery) in
        frozen_modes().into_iter().chain(DIALECTS.map(|dialect| (dialect, Delivery::Append)))
    {
        let gate = eager_gate(sample_registry(), Policy::new().rule(Rule::new("calendar/list_events").pin()));
        let mut keeps_own = Host::with(gate, dialect, |loader| loader.delivery(delivery).cache_markers(true));
        let mut feeds_back = keeps_own.clone();
        for text in [
            "track parcel 88",
            "list the chat channels",
            "refund the payment",
            "open a ticket",
            "set the price",
        ] {
            let expected = keeps_own.say(text).into_body();
            assert_eq!(keeps_own.prepare().body(), &expected);
            feeds_back.request = feeds_back.say(text).into_body();
            assert_eq!(
                prompt(dialect, &feeds_back.request),
                prompt(dialect, &expected),
                "{dialect} {delivery}"
            );
            assert_eq!(
                feeds_back.request.to_string().matches("\"cache").count(),
                expected.to_string().matches("\"cache").count()
            );
            let again = feeds_back.prepare();
            assert_eq!(
                (again.body(), again.report().prefix_break()),
                (&feeds_back.request, None),
                "{dialect} {delivery}"
            );
        }
    }
}

#[test]
fn a_stored_history_gets_only_new_entries_and_is_no_compaction() {
    let mut host =
        Host::with(eager_gate(sample_registry(), Policy::new()), Dialect::OpenAiResponses, |loader| {
            loader.signatures(false)
        });
    host.request["input"] = "track parcel 88".into();
    assert!(host.prepare().body()["input"].to_string().contains("track_parcel"));
    let continue_from = |host: &mut Host, id: &str, text: &str| {
        host.request["previous_response_id"] = id.into();
        host.request["input"] = json!([{"role": "user", "content": text}]);
        host.prepare()
    };
    let second = continue_from(&mut host, "resp_1", "list the chat channels");
    let input = second.body()["input"].to_string();
    assert!(
        input.contains("list_channels")
            && !input.contains("track_parcel")
            && second.report().prefix_break().is_none()
    );
    assert_eq!(host.prepare().body(), second.body());
    assert_eq!(continue_from(&mut host, "resp_2", "thanks").body()["input"], host.request["input"]);
    assert!(host.is_loaded("shipping/track_parcel") && host.is_loaded("chat/list_channels"));

    continue_from(&mut host, "resp_1", "thanks");
    assert!(host.is_loaded("shipping/track_parcel") && !host.is_loaded("chat/list_channels"));
}

#[test]
fn a_success_counts_only_on_its_own_branch_also_where_ids_repeat() {
    let mut host = Host::with(gate(), Dialect::Gemini, |loader| loader.run_unloaded(true));
    host.say("hello");
    let mut sibling = host.clone();
    run(sibling.proxy("s__idle", json!({})));
    run(host.proxy("s__login", json!({})));
    host.say("yes");
    let own = std::mem::replace(&mut host.request, sibling.request);
    host.prepare();
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);

    host.request = own;
    host.prepare();
    run(host.check("s__pay", json!({})));

    host.history().drain(1..4);
    host.prepare();
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn append_delivery_drops_unused_tools_when_the_first_message_survives() {
    let mut host = logged_in(Dialect::Anthropic, Delivery::Append);
    host.history().drain(1..5);
    assert_eq!(resident(host.say("next").body()), ["find_tools", "s__login", "read_result"]);
}

#[test]
fn a_stored_history_keeps_the_hosts_late_tools_and_reports_its_edits() {
    let mut host = Host::with(gate(), Dialect::OpenAiResponses, |loader| loader);
    host.loader.prefetch(&host.gate, "poll").unwrap();
    host.push_text("user", "hello");
    host.history().push(json!({"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "roll_dice"}]}));
    host.prepare();
    host.history().clear();
    (host.request["previous_response_id"], host.request["instructions"]) =
        ("resp_1".into(), "Be long.".into());
    assert_eq!(host.say("again").report().prefix_break(), Some(PrefixBreak::HostEdit));
    assert!(matches!(host.check("roll_dice", json!({})), tool_attention::Verdict::Pass(_)));
    assert!(
        reply(host.check("find_tools", json!({"query": "select:poll"}))).text().contains("Start a poll.")
    );
}

#[test]
fn a_success_outlives_an_announced_rewrite_of_both_its_call_and_its_result() {
    let mut host = logged_in(Dialect::Anthropic, Delivery::Proxy);
    let history = host.history();
    let end = history.len();
    history[end - 2]["content"].as_array_mut().unwrap().insert(0, json!({"type": "text", "text": "Tidied."}));
    history[end - 1]["content"][0]["content"] = "Shortened.".into();
    host.loader.announce_rewrite();
    assert_eq!(host.say("now pay").report().prefix_break(), Some(PrefixBreak::HostEdit));
    assert_eq!(loaded(&host.search("select:pay")), ["s/pay"]);
}

#[test]
fn where_the_provider_clears_results_no_definition_rests_in_one() {
    let mut host = Host::new(gate());
    host.request["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    host.say("hello");
    assert_eq!(host.search("select:login").text(), "Loaded: s__login");
    assert!(host.prepare().body()["messages"][3].to_string().contains("Sign in."));
    run(host.proxy("s__login", json!({})));
}

#[test]
fn a_reused_id_does_not_bring_back_a_success_from_another_branch() {
    let mut host = Host::with(gate(), Dialect::OpenAiChat, |loader| loader.run_unloaded(true));
    host.say("hello");
    let start = host.history().clone();
    let branches = ["s__login", "s__pay"].map(|name| {
        (*host.history(), host.calls) = (start.clone(), 0);
        host.prepare();
        drop(host.call(name, json!({})));
        host.history().clone()
    });
    for branch in branches {
        *host.history() = branch;
        host.prepare();
    }
    assert_eq!(refusal(host.check("s__pay", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn a_call_that_ran_before_a_retry_is_tied_to_its_result() {
    let mut host = Host::with(gate(), Dialect::Anthropic, |loader| loader.run_unloaded(true));
    host.say("hello");
    let start = host.request.clone();
    let sent = host.model_calls("s__login", json!({}));
    let call = run(host.loader.check(&host.gate, &host.agent, &sent));
    host.loader.record_call(&call, tool_attention::Outcome::Succeeded).unwrap();
    host.loader.prepare(&host.gate, &host.agent, &start).unwrap();
    host.answer(call.reply("ok"));
    host.loader.prepare(&host.gate, &host.agent, &start).unwrap();
    host.prepare();
    run(host.check("s__pay", json!({})));
}
