//! Histories that could fool a policy: repeated ids, branches, dropped responses, reminders and a change of dialect.

mod compactions;
mod moved_results;
mod stored;
mod unchecked;

use serde_json::{Value, json};
use tool_attention::event::PrefixBreak;
use tool_attention::gate::{Policy, Precondition, Risk, Rule};
use tool_attention::loader::{Batch, Prepared, Round};
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, Gate, Outcome, ToolCall, Verdict};

use crate::host::*;

/// `refund` needs a `verify`, `post` must not follow a `fetch`, and `wipe` needs an approval.
fn policy() -> Policy {
    Policy::new()
        .rule(Rule::new("s/refund").precondition(Precondition::Succeeded("s/verify".into())))
        .rule(Rule::new("s/post").precondition(!Precondition::Succeeded("s/fetch".into())))
        .rule(Rule::new("s/wipe").risk(Risk::Irreversible))
}

fn gate() -> Gate {
    let tools =
        ["verify", "note", "refund", "fetch", "post", "wipe"].map(|name| tool(name, &format!("Do {name}.")));
    lazy_gate(registry(&[("s", tools.into())]), policy())
}

fn greeted(dialect: Dialect, greeting: &str) -> Host {
    let mut host = Host::with(gate(), dialect, |loader| {
        loader.signatures(false).run_unloaded(true).host_tools(["ask_user"])
    });
    host.say(greeting);
    host
}

fn check(host: &mut Host, call: &ToolCall) -> Verdict {
    host.loader.check(&host.gate, &host.agent, call)
}

/// Whether a call of the tool would run now.
#[track_caller]
fn permits(host: &Host, name: &str) -> bool {
    match check(&mut host.clone(), &ToolCall::new("probe", format!("s__{name}"), json!({}))) {
        Verdict::Run(_) => true,
        refused => {
            assert_eq!(refusal(refused), Refusal::PreconditionUnmet);
            false
        }
    }
}

/// A round trip of `verify`, always with the same id and the same result.
fn verify(host: &mut Host, outcome: Outcome) {
    host.calls = 0;
    let sent = host.model_calls("s__verify", json!({}));
    let call = run(check(host, &sent));
    host.loader.record_call(&call, outcome).unwrap();
    host.answer(call.reply("done"));
}

/// The model calls `verify` as `call_1`, and the outcome is recorded. The result is not yet in the history.
fn verify_unanswered(host: &mut Host, outcome: Outcome) -> tool_attention::loader::Call {
    host.calls = 0;
    let sent = host.model_calls("s__verify", json!({}));
    let call = run(check(host, &sent));
    host.loader.record_call(&call, outcome).unwrap();
    call
}

/// Receives a response with one call, and answers that with "done".
fn receive_call(host: &mut Host, response: &Value, outcome: Outcome) -> Round {
    let mut batches = host.loader.receive(response).unwrap();
    loop {
        match batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap() {
            Batch::Run(calls) => batches.answer(calls[0].reply("done"), outcome).unwrap(),
            Batch::Done(round) => return round,
            other => panic!("{other:?}"),
        }
    }
}

fn drop_messages(host: &mut Host) {
    host.history().retain(|message| message["role"] == "system");
}

#[test]
fn an_outcome_reaches_only_its_own_call_where_one_response_repeats_an_id() {
    for verified in [false, true] {
        let mut host = greeted(Dialect::OpenAiChat, "hello");
        let calls = ["ask_user", "s__verify", "s__note"].map(
            |name| json!({"id": "call_0", "type": "function", "function": {"name": name, "arguments": "{}"}}),
        );
        let response = json!({"role": "assistant", "tool_calls": calls});
        let sent = calls_in(host.dialect, &response);
        assert!(matches!(check(&mut host, &sent[0]), Verdict::Pass(_)));
        let outcome = |succeeded| if succeeded { Outcome::Succeeded } else { Outcome::Failed };
        let verify = (run(check(&mut host, &sent[1])), outcome(verified));
        let note = (run(check(&mut host, &sent[2])), outcome(!verified));
        [note, verify].iter().for_each(|(call, outcome)| host.loader.record_call(call, *outcome).unwrap());
        let replies = host.dialect.replies(&sent.iter().map(|call| call.reply("done")).collect::<Vec<_>>());
        host.history().extend([response].into_iter().chain(replies));
        host.prepare();
        assert_eq!(permits(&host, "refund"), verified);
    }
}

#[test]
fn a_success_does_not_cover_the_same_call_that_failed_on_another_branch() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let start = host.history().clone();
        host.say("I am Ann");
        verify(&mut host, Outcome::Succeeded);
        let anns = std::mem::replace(host.history(), start);
        host.say("I am Bob");
        verify(&mut host, Outcome::Failed);
        assert!(!permits(&host, "refund"), "{dialect}");

        *host.history() = anns;
        host.prepare();
        assert!(permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_call_whose_response_was_dropped_permits_nothing_and_still_restricts() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        for name in ["s__verify", "s__fetch"] {
            let call = run(host.check(name, json!({})));
            host.loader.record_call(&call, Outcome::Succeeded).unwrap();
        }
        host.say("Are you there?");
        assert!(!permits(&host, "refund") && !permits(&host, "post"), "{dialect}");
    }
}

#[test]
fn a_dropped_success_does_not_take_the_result_of_the_same_call_that_failed() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let start = host.history().clone();
        host.say("I am Bob");
        verify(&mut host, Outcome::Failed);
        let mut bobs = std::mem::replace(host.history(), start);
        host.prepare();

        host.calls = 0;
        let sent = host.model_calls("s__verify", json!({}));
        let call = run(check(&mut host, &sent));
        host.loader.record_call(&call, Outcome::Succeeded).unwrap();
        bobs = serde_json::from_str(&Value::from(bobs).to_string().replace("I am Bob", "Bob here")).unwrap();
        *host.history() = bobs;
        host.prepare();
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_search_in_the_same_response_does_not_change_the_verdict_on_an_unloaded_tool() {
    for (dialect, delivery) in frozen_modes().into_iter().filter(|mode| mode.1 != Delivery::ProviderSearch) {
        let mut host = Host::with(gate(), dialect, |loader| loader.signatures(false).delivery(delivery));
        host.say("hello");
        let note = ToolCall::new("first", "s__note", json!({}));
        assert_eq!(refusal(check(&mut host, &note)), Refusal::NotLoaded);
        let is_native = (dialect, delivery) == (Dialect::OpenAiResponses, Delivery::Native);
        let search = host.model_calls(
            if is_native { "tool_search" } else { "find_tools" },
            json!({"query": "select:note"}),
        );
        assert_eq!(reply(check(&mut host, &search)).refusal(), None);
        assert_eq!(refusal(check(&mut host, &note)), Refusal::NotLoaded, "{dialect} {delivery}");
    }
}

#[test]
fn the_same_call_runs_again_in_a_response_that_the_host_announces_as_new() {
    let mut host = greeted(Dialect::OpenAiChat, "hello");
    let sent = host.model_calls("s__verify", json!({}));
    let first = run(check(&mut host, &sent));
    host.loader.record_call(&first, Outcome::Failed).unwrap();
    assert_eq!(refusal(check(&mut host, &sent)), Refusal::AlreadyRan);

    host.loader.announce_response();
    let second = run(check(&mut host, &sent));
    host.loader.record_call(&second, Outcome::Succeeded).unwrap();
    assert_eq!(refusal(check(&mut host, &sent)), Refusal::AlreadyRan);
    assert!(permits(&host, "refund"));

    // The host may have kept either response, and nothing tells their results apart.
    host.answer(second.reply("done"));
    assert!(!permits(&host, "refund"));
}

const REMINDER: &str = "<status>Mode: normal</status>";

/// Prepares the request with a last message that the host does not store.
fn prepare_reminded(host: &mut Host, announces: bool) -> Prepared {
    host.push_text("user", REMINDER);
    if announces {
        host.loader.announce_reminders(1);
    }
    let prepared = host.prepare();
    host.history().pop();
    prepared
}

#[test]
fn a_reminder_costs_no_readiness_repeats_no_definition_and_leaves_all_before_it_cached() {
    let tools = [
        ("git_status", "Show the status of the git working tree."),
        ("git_log", "Show the log of git commits."),
        ("create_pull_request", "Open a pull request."),
        ("send_invoice", "Send an invoice to a customer."),
        ("book_room", "Book a meeting room."),
    ];
    let tools = tools.map(|(name, description)| tool(name, description));
    let gate = eager_gate(registry(&[("s", tools.into())]), Policy::new());
    let steps = ["git_status", "git_log", "create_pull_request"];
    for (dialect, announces) in DIALECTS.into_iter().flat_map(|dialect| [(dialect, false), (dialect, true)]) {
        let mut plain =
            Host::with(gate.clone(), dialect, |loader| loader.signatures(false).run_unloaded(true));
        plain.push_text("user", "Show the git status, then the log, and then open a pull request");
        let mut reminded = plain.clone();
        let mut cached = Vec::new();
        for name in steps {
            let expected = plain.prepare();
            let prepared = prepare_reminded(&mut reminded, announces);
            let (id, context) = (format!("s/{name}"), format!("{dialect}, announced: {announces}, {name}"));
            assert!(plain.is_loaded(&id) && reminded.is_loaded(&id), "{context}");
            assert_ne!(prepared.report().prefix_break(), Some(PrefixBreak::Compaction), "{context}");

            let mut pieces = prompt(dialect, prepared.body());
            assert!(pieces.starts_with(&cached), "{context}");
            let copies = |sent: &Prepared| sent.body().to_string().matches("Open a pull request.").count();
            assert_eq!(copies(&prepared), copies(&expected), "{context}");
            pieces.truncate(pieces.iter().position(|piece| piece.contains(REMINDER)).unwrap());
            cached = pieces;

            for host in [&mut plain, &mut reminded] {
                let sent = host.model_calls(&format!("s__{name}"), json!({}));
                let call = run(check(host, &sent));
                host.loader.record_call(&call, Outcome::Succeeded).unwrap();
                host.history().extend(dialect.replies(&[call.reply("ok")]));
            }
        }
    }
}

#[test]
fn editor_context_that_is_stripped_later_loses_no_tool_and_no_success() {
    let with_context = |text| format!("{text}\n<editor>main.rs is open</editor>");
    let mut host = greeted(Dialect::Anthropic, &with_context("I am Ann"));
    host.search("select:note");
    verify(&mut host, Outcome::Succeeded);
    let (mut latest, mut text) = (0, "I am Ann");
    for next in ["Take a note", "Refund it"] {
        let before = prompt(host.dialect, host.prepare().body());
        host.history()[latest]["content"] = text.into();
        let prepared = host.say(&with_context(next));
        assert!(host.is_loaded("s/note") && host.is_loaded("s/verify") && permits(&host, "refund"), "{next}");
        let cause = prepared.report().prefix_break();
        assert!(cause.is_some() && cause != Some(PrefixBreak::Compaction), "{cause:?}");
        let edited = before.iter().position(|piece| piece.contains("<editor>")).unwrap();
        assert!(prompt(host.dialect, prepared.body()).starts_with(&before[..edited]), "{next}");
        (latest, text) = (host.history().len() - 1, next);
    }
}

#[test]
fn a_change_of_dialect_keeps_the_record_and_delivers_the_tools_in_use_again() {
    let converse = |dialect| {
        let mut host = greeted(dialect, "hello");
        run(host.call("s__verify", json!({})).0);
        run(host.call("s__fetch", json!({})).0);
        host
    };
    for (from, to) in DIALECTS.into_iter().flat_map(|from| DIALECTS.map(|to| (from, to))) {
        let mut host = Host { loader: converse(from).loader, ..converse(to) };
        host.loader.switch_to(to, Delivery::Append).unwrap();
        host.restart();
        let prepared = host.say("Post it");
        assert_eq!(host.loader.dialect(), Some(to));
        assert!(resident(prepared.body()).contains(&"s__fetch"), "{from} to {to}");
        assert!(!permits(&host, "post") && permits(&host, "refund"), "{from} to {to}");
    }
    let mut host = converse(Dialect::Anthropic);
    let saved = host.loader.to_json();
    host.loader.switch_to(Dialect::Gemini, Delivery::Native).unwrap_err();
    assert_eq!(host.loader.to_json(), saved);
}

#[test]
fn the_report_names_the_first_message_that_has_changed() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        assert_eq!(host.say("I am Ann").report().first_changed_message(), None, "{dialect}");
        let edited = host.history().len() - 1;
        host.say("Refund it");
        host.history().truncate(edited);
        host.push_text("user", "I am Bob");
        assert_eq!(host.prepare().report().first_changed_message(), Some(edited), "{dialect}");
    }
}

#[test]
fn a_restored_loader_lists_the_calls_that_may_have_run() {
    let mut host = greeted(Dialect::Anthropic, "hello");
    let asked = confirm(host.check("s__wipe", json!({})));
    assert_eq!(host.loader.unfinished(), []);
    let approved = host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    host.restart();
    let listed = host.loader.unfinished();
    assert_eq!(listed, [approved]);

    host.say("Did it work?");
    host.loader.record_call(&listed[0], Outcome::Unknown).unwrap();
    assert_eq!(host.loader.unfinished(), []);
}

#[test]
fn a_call_without_a_result_is_named_in_a_diagnostic() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        assert!(host.call("s__note", json!({})).1.report().diagnostics().is_empty());
        let sent = host.model_calls("s__wipe", json!({}));
        confirm(check(&mut host, &sent));
        host.push_text("user", "Wait, do something else");
        let prepared = host.prepare();
        let names_it = |diagnostic: &_| format!("{diagnostic}").contains(sent.id());
        assert!(prepared.report().diagnostics().iter().any(names_it), "{dialect}");
    }
}

/// The bytes that `work` allocates for `count` calls, and the size of the save after it.
fn cost(count: usize, work: fn(&mut Host, usize)) -> [usize; 2] {
    let mut host = greeted(Dialect::Anthropic, "hello");
    let allocated = allocation_counter::measure(|| work(&mut host, count)).bytes_total;
    [allocated as usize, host.loader.to_json().len()]
}

#[test]
fn the_cost_of_many_calls_grows_linearly() {
    let in_one_response = |host: &mut Host, count| {
        let call = |n| json!({"type": "tool_use", "id": format!("c{n}"), "name": "s__verify", "input": {}});
        let response = json!({"role": "assistant", "content": (0..count).map(call).collect::<Vec<Value>>()});
        let sent = calls_in(host.dialect, &response);
        let calls: Vec<_> = sent.iter().map(|call| run(check(host, call))).collect();
        calls.iter().for_each(|call| host.loader.record_call(call, Outcome::Succeeded).unwrap());
        let replies = host.dialect.replies(&calls.iter().map(|call| call.reply("ok")).collect::<Vec<_>>());
        host.history().extend([response].into_iter().chain(replies));
        host.prepare();
    };
    let with_no_request_between = |host: &mut Host, count| {
        for n in 0..count {
            match host.check(["s__verify", "s__refund", "s__missing"][n % 3], json!({})) {
                Verdict::Run(call) => host.loader.record_call(&call, Outcome::Succeeded).unwrap(),
                refused => assert_eq!(refusal(refused), Refusal::Unknown),
            }
        }
    };
    for work in [in_one_response, with_no_request_between] {
        for (few, many) in cost(250, work).into_iter().zip(cost(2_000, work)) {
            assert!(many < few * 12, "eight times the calls took {many} bytes in place of {few}");
        }
    }
}

#[test]
fn a_change_of_dialect_keeps_a_success_only_if_the_history_is_the_same() {
    for (name, keeps_result, counts) in [("Ann", true, true), ("Bob", false, false), ("Ann", false, false)] {
        let mut host = greeted(Dialect::Anthropic, "Ann");
        verify(&mut host, Outcome::Succeeded);
        host.loader.switch_to(Dialect::Gemini, Delivery::Proxy).unwrap();
        let mut translated = greeted(Dialect::Gemini, name);
        if keeps_result {
            verify(&mut translated, Outcome::Succeeded);
        }
        translated.loader = host.loader;
        translated.prepare();
        assert_eq!(permits(&translated, "refund"), counts, "{name}");
    }
}

#[test]
fn a_failure_whose_id_a_translation_changed_is_not_taken_for_a_later_success() {
    for was_sent in [true, false] {
        let mut host = greeted(Dialect::Anthropic, "Bob");
        let failed = verify_unanswered(&mut host, Outcome::Failed);
        if was_sent {
            host.answer(failed.reply("done"));
        }
        host.loader.switch_to(Dialect::Gemini, Delivery::Proxy).unwrap();
        let mut translated = greeted(Dialect::Gemini, "Bob");
        verify(&mut translated, Outcome::Failed);
        translated.loader = host.loader;
        translated.prepare();
        let mut regenerated = translated.history().clone();
        regenerated[0]["parts"][0]["text"] = json!("Bob\n<editor>main.rs</editor>");

        translated.say("I am Ann");
        verify_unanswered(&mut translated, Outcome::Succeeded);
        *translated.history() = regenerated;
        translated.prepare();
        assert!(!permits(&translated, "refund"), "the failure was sent: {was_sent}");
    }
}

#[test]
fn an_outcome_for_a_search_does_not_go_to_an_earlier_call_with_its_id() {
    let mut host = greeted(Dialect::OpenAiChat, "hello");
    let sent = host.model_calls("s__verify", json!({}));
    let call = run(check(&mut host, &sent));
    host.answer(call.fail("no"));
    host.calls = 0;
    let search = host.model_calls("find_tools", json!({"query": "select:note"}));
    reply(check(&mut host, &search));
    assert!(host.loader.record_pass(&search, Outcome::Succeeded).is_err());
    assert!(!permits(&host, "refund"));
}

#[test]
fn results_that_are_put_in_later_have_no_entry_between_them() {
    let mut host = greeted(Dialect::OpenAiChat, "hello");
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "s__note", "arguments": "{}"}});
    host.history().push(json!({"role": "assistant", "tool_calls": [call("a"), call("b")]}));
    host.loader.prefetch(&host.gate, "post").unwrap();
    host.say("wait");
    let results = ["a", "b"].map(|id| json!({"role": "tool", "tool_call_id": id, "content": "Denied."}));
    host.history().splice(3..3, results);
    let body = host.prepare().into_body();
    let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "user"]);
    assert!(body["messages"][4]["content"].as_str().unwrap().starts_with("Denied.\n\n<tool-update>"));
}

#[test]
fn a_change_of_delivery_keeps_declared_what_the_history_refers_to() {
    let mut host = Host::with(gate(), Dialect::Anthropic, |loader| loader.delivery(Delivery::Deferred));
    host.say("hello");
    host.search("select:note");
    host.loader.switch_to(Dialect::Anthropic, Delivery::Proxy).unwrap();
    let body = host.say("go on").into_body();
    let names: Vec<_> = declared(&body).into_iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["find_tools", "call_tool", "read_result", "s__note"]);
}

#[test]
fn a_reference_to_the_tool_that_reads_results_does_not_declare_it_twice() {
    for delivery in [Delivery::Deferred, Delivery::ProviderSearch] {
        let mut host = Host::with(gate(), Dialect::Anthropic, |loader| loader.delivery(delivery));
        host.push_text("user", "hello");
        let search = host.model_calls("find_tools", json!({"query": "read"}));
        let reference = json!({"type": "tool_reference", "tool_name": "read_result"});
        let result = json!({"type": "tool_result", "tool_use_id": search.id(), "content": [reference]});
        host.history().push(json!({"role": "user", "content": [result]}));
        let body = host.prepare().into_body();
        let copies = declared(&body).into_iter().filter(|tool| tool["name"] == "read_result").count();
        assert_eq!(copies, 1, "{delivery}");
    }
}
