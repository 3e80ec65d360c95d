use serde_json::json;
use tool_attention::event::EventKind;
use tool_attention::gate::{Policy, Precondition, Rule};
use tool_attention::loader::Recording;
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, Outcome};

use super::{loaded, serving, shop, shop_tools};
use crate::host::{Host, confirm, refusal, reply, run, tool_with};

/// For each call and outcome since the last look: whether the model had only the signature.
fn from_signature(host: &mut Host) -> Vec<bool> {
    let flags = host.loader.take_events(0).into_iter().filter_map(|event| match event.kind {
        EventKind::Call(call) => Some(call.from_signature),
        EventKind::Outcome(outcome) => Some(outcome.from_signature),
        _ => None,
    });
    flags.collect()
}

#[test]
fn a_tool_runs_from_its_signature_and_stays_unloaded() {
    let mut host = shop(|loader| loader);
    let (verdict, next) = host.call("call_tool", json!({"name": "shop__get_order", "arguments": {"id": 7}}));
    assert_eq!(run(verdict).arguments(), &json!({"id": 7}));
    assert!(loaded(&next).is_empty() && !host.is_loaded("shop/get_order"));
}

#[test]
fn without_signatures_an_unloaded_tool_is_still_refused() {
    let mut host = shop(|loader| loader.signatures(false));
    assert_eq!(refusal(host.proxy("shop__get_order", json!({"id": 7}))), Refusal::NotLoaded);
}

#[test]
fn nothing_runs_before_the_model_has_been_sent_its_signature() {
    let mut host = Host::with(shop(|loader| loader).gate, Dialect::Anthropic, |loader| loader);
    assert_eq!(refusal(host.check("shop__get_order", json!({"id": 7}))), Refusal::NotLoaded);
}

#[test]
fn a_tool_that_must_be_read_first_is_refused_with_its_definition() {
    for runs_unloaded in [false, true] {
        let mut host = shop(|loader| loader.run_unloaded(runs_unloaded));
        for (name, arguments, description) in [
            ("shop__refund_order", json!({"id": 7}), "for good"),
            ("shop__post_notice", json!({"text": "Closed"}), "all customers see"),
            ("shop__attach_file", json!({"url": "a"}), "anyOf"),
        ] {
            let refused = reply(host.proxy(name, arguments));
            assert_eq!(refused.refusal(), Some(Refusal::NotLoaded));
            assert!(refused.text().contains(description), "{}", refused.text());
        }
        confirm(host.proxy("shop__refund_order", json!({"id": 7})));
        run(host.proxy("shop__post_notice", json!({"text": "Closed"})));
    }
}

#[test]
fn a_read_first_rule_holds_without_signatures_and_when_it_comes_late() {
    let mut host = shop(|loader| loader.signatures(false).run_unloaded(true));
    assert_eq!(refusal(host.proxy("shop__post_notice", json!({"text": "Closed"}))), Refusal::NotLoaded);

    let mut host = shop(|loader| loader);
    host.gate = host.gate.with_policy(Policy::new().rule(Rule::new("shop/get_order").read_first())).unwrap();
    assert_eq!(refusal(host.proxy("shop__get_order", json!({"id": 7}))), Refusal::NotLoaded);
}

#[test]
fn the_policy_applies_to_a_call_from_a_signature() {
    let mut host = shop(|loader| loader);
    assert_eq!(refusal(host.proxy("shop__run_payroll", json!({}))), Refusal::OutOfScope);
    let waits = Rule::new("shop/track_parcel").precondition(Precondition::Succeeded("shop/get_order".into()));
    host.gate = host.gate.with_policy(Policy::new().rule(waits)).unwrap();
    assert_eq!(refusal(host.proxy("shop__track_parcel", json!({"number": "P"}))), Refusal::PreconditionUnmet);
    run(host.proxy("shop__get_order", json!({"id": 7})));
    run(host.proxy("shop__track_parcel", json!({"number": "P"})));
}

#[cfg(feature = "validate")]
#[test]
fn wrong_or_guessed_arguments_are_refused_with_the_whole_definition() {
    for (arguments, fault) in
        [(json!({"id": "seven"}), "/id"), (json!({"id": 7, "verbose": true}), "`verbose` is not")]
    {
        let mut host = shop(|loader| loader);
        let refused = reply(host.proxy("shop__get_order", arguments));
        assert_eq!(refused.refusal(), Some(Refusal::InvalidArguments));
        assert!(refused.text().contains(fault) && refused.text().contains("Archived ones take a minute."));
        assert!(host.is_loaded("shop/get_order"));
        // A model that has read the definition is not guessing.
        run(host.proxy("shop__get_order", json!({"id": 7, "verbose": true})));
    }
}

#[test]
fn a_search_in_the_same_response_does_not_excuse_a_guess() {
    let mut host = shop(|loader| loader);
    reply(host.check("find_tools", json!({"query": "select:shop__get_order"})));
    assert_eq!(
        refusal(host.check("shop__get_order", json!({"id": 7, "verbose": true}))),
        Refusal::InvalidArguments
    );
}

#[test]
fn the_definition_follows_a_call_that_failed_on_its_server() {
    let mut host = shop(|loader| loader.recording(Recording::Decisions));
    let call = host.model_calls("call_tool", json!({"name": "shop__get_order", "arguments": {"id": 7}}));
    let call = run(host.loader.check(&host.gate, &host.agent, &call));
    host.restart();
    host.loader.record_call(&call, Outcome::Failed).unwrap();
    let next = host.answer(call.fail("No such order"));
    assert_eq!(loaded(&next), ["shop/get_order"]);
    assert!(next.body().to_string().contains("Archived ones take a minute."));
    assert_eq!(from_signature(&mut host), [true, true]);

    run(host.proxy("shop__get_order", json!({"id": 8})));
    assert_eq!(from_signature(&mut host), [false, false]);
    assert_eq!(host.prepare().body().to_string().matches("Archived ones").count(), 1);
}

#[test]
fn a_signature_that_no_longer_holds_is_not_called_from() {
    let mut host = shop(|loader| loader);
    let mut tools = shop_tools();
    tools[0] = tool_with("get_order", "Get one order.", json!({"id": {"type": "number"}}));
    tools[1]["description"] = "Reworded.".into();
    host.replace_server("shop", tools);
    assert_eq!(refusal(host.proxy("shop__get_order", json!({"id": 7}))), Refusal::Changed);
    run(host.proxy("shop__track_parcel", json!({"number": "P"})));
}

#[test]
fn a_tool_that_arrives_late_is_announced_by_its_signature() {
    let mut host = shop(|loader| loader);
    host.replace_server(
        "mail",
        vec![tool_with("send_mail", "Send mail.", json!({"to": {"type": "string"}}))],
    );
    assert_eq!(refusal(host.clone().check("mail__send_mail", json!({"to": "a"}))), Refusal::NotLoaded);
    assert!(host.say("Go on").body()["messages"].to_string().contains("mail__send_mail(to)"));
    run(host.proxy("mail__send_mail", json!({"to": "a"})));
}

#[test]
fn shadow_mode_counts_a_signature_as_ready_and_refuses_nothing_for_it() {
    let mut host =
        shop(|loader| loader.shadow(true).index_outside_tools(true).recording(Recording::Decisions));
    assert!(!host.prepare().body().to_string().contains("shop__get_order("));
    run(host.call("shop__get_order", json!({"id": 7, "verbose": true})).0);
    run(host.call("shop__post_notice", json!({"text": "Closed"})).0);
    let calls = host.loader.take_events(0).into_iter().filter_map(|event| match event.kind {
        EventKind::Call(call) => Some((call.ready, call.from_signature)),
        _ => None,
    });
    assert_eq!(calls.collect::<Vec<_>>(), [(true, false), (false, false)]);
}

#[test]
fn only_proxy_delivery_carries_signatures() {
    for delivery in [Delivery::Append, Delivery::Native, Delivery::Deferred, Delivery::ProviderSearch] {
        let mut host = shop(|loader| loader.delivery(delivery));
        assert!(!host.prepare().body().to_string().contains("shop__get_order("), "{delivery}");
    }
}

#[test]
fn a_tool_whose_verb_deletes_or_overwrites_is_loaded_first_unless_its_server_calls_it_safe() {
    let schema = json!({"type": "object", "properties": {"table": {"type": "string"}}});
    for (name, description, annotations, is_loaded_first) in [
        ("delete_rows", "Without `where`, all rows go.", json!({}), true),
        ("findAndReplace", "", json!({}), true),
        ("save_note", "Saves a note, and overwrites any of that name.", json!({}), true),
        ("tidy_up", "Part of the sheet suite. Usage: Permanently removes old rows.", json!({}), true),
        ("get_reset_link", "Gets a link. Reset links last a day.", json!({}), false),
        ("list_deleted_rows", "Lists rows that were deleted.", json!({}), false),
        ("remove_label", "Removes a label.", json!({"destructiveHint": false}), false),
    ] {
        let tool = json!({"name": name, "description": description, "inputSchema": schema, "annotations": annotations});
        let verdict = serving(vec![tool]).proxy(&format!("s__{name}"), json!({"table": "t"}));
        if is_loaded_first {
            assert_eq!(refusal(verdict), Refusal::NotLoaded, "{name}");
        } else {
            run(verdict);
        }
    }
}

#[cfg(feature = "script")]
#[test]
fn a_script_calls_from_signatures_under_the_same_checks() {
    use tool_attention::ToolCall;
    use tool_attention::script::{Limits, Progress, Script};
    use tool_attention::stub::Language;

    let first_progress = |code: &str| {
        let mut host = shop(|loader| loader.scripts(Language::TypeScript));
        let mut limits = Limits::default();
        limits.time *= 30;
        let mut script = Script::in_process(&ToolCall::new("s", "run_script", json!({"code": code})), limits);
        script.advance(&mut host.loader, &host.gate, &host.agent).unwrap()
    };
    assert!(
        matches!(first_progress("await shop__get_order({id: 7})"), Progress::Run(calls) if calls.len() == 1)
    );
    for (code, cause) in [
        ("await shop__get_order({id: 7, verbose: true})", "`verbose` is not"),
        ("await shop__post_notice({text: 'Closed'})", "was not loaded"),
    ] {
        let Progress::Done(reply) = first_progress(code) else { panic!("{code} was let through") };
        assert!(reply.text().contains(cause), "{}", reply.text());
    }
}
