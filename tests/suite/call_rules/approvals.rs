//! Approvals that are remembered.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Risk, Rule};
use tool_attention::loader::{Batch, Batches, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{ErrorKind, Outcome, ToolCall, limits};

use super::Decided::{Asks, Refuses, Runs};
use super::{decided, host_under, policy_of};
use crate::host::*;

/// A host whose tools `s/act` and `s/other` are irreversible.
fn risky(rules: impl IntoIterator<Item = CallRule>) -> Host {
    let irreversible = |id| Rule::new(id).risk(Risk::Irreversible);
    whole(
        &["act", "fetch", "other"],
        policy_of(rules).rule(irreversible("s/act")).rule(irreversible("s/other")),
    )
}

fn always(host: &mut Host, arguments: Value, remember: &Remember) {
    let asked = confirm(host.check("s__act", arguments));
    host.loader.remember(&host.gate, &asked, remember).unwrap();
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
}

fn once(host: &mut Host, arguments: Value) {
    let asked = confirm(host.check("s__act", arguments));
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
}

fn values(names: &[&str]) -> Remember {
    Remember::Values(names.iter().map(|name| name.to_string()).collect())
}

#[test]
fn an_approval_of_a_tool_lasts_until_it_is_revoked() {
    let mut host = risky([]);
    once(&mut host, json!({}));
    always(&mut host, json!({"a": 1}), &Remember::Tool);
    host.history().clear();
    host.say("Something else.");
    host.restart();
    assert_eq!([host.act(json!({"a": 2})), decided(host.check("s__other", json!({})))], [Runs, Asks]);

    let listed = host.loader.approvals(&host.gate);
    assert!(matches!(&listed[..], [only] if only.tool() == "s/act" && only.values().is_empty()));
    assert!(host.loader.fork().approvals(&host.gate).is_empty());
    assert!(host.loader.revoke(&listed[0]) && !host.loader.revoke(&listed[0]));
    assert_eq!(host.act(json!({"a": 2})), Asks);
}

#[test]
fn an_approval_of_values_covers_exactly_those() {
    let mut host = risky([]);
    always(&mut host, json!({"repo": "app", "force": null, "text": "a"}), &values(&["repo", "force"]));
    host.restart();
    assert_eq!(
        Value::from(host.loader.approvals(&host.gate)[0].values().clone()),
        json!({"repo": "app", "force": null})
    );
    assert_eq!(host.act(json!({"repo": "app", "text": "b"})), Runs);
    for other in [
        json!({"repo": "App"}),
        json!({"repo": ["app"]}),
        json!({}),
        json!({"repo": "app", "force": true}),
        json!({"repo": "app", "Repo": "vault"}),
        json!({"repo": "app", "FORCE": true}),
    ] {
        assert_eq!(host.act(other.clone()), Asks, "{other}");
    }
}

#[test]
fn an_approval_of_the_same_arguments_covers_no_further_one() {
    let mut host = risky([]);
    always(&mut host, json!({"a": [1.5]}), &Remember::SameArguments);
    host.restart();
    let later = [json!({"a": [1.5]}), json!({"a": [1.5], "force": true}), json!({})];
    assert_eq!(later.map(|arguments| host.act(arguments)), [Runs, Asks, Asks]);
}

#[test]
fn what_cannot_be_remembered_is_an_error_and_leaves_the_call_waiting() {
    let mut host = risky([]);
    host.replace_server("s", vec![tool_with("act", "", json!({"text": {}, "a": {}, "A": {}}))]);
    host.search("select:s/act");
    let asked =
        confirm(host.check("s__act", json!({"text": "x".repeat(limits::APPROVAL_BYTES), "a": 1, "A": 2})));
    for (name, kind) in [("txet", ErrorKind::NotFound), ("text", ErrorKind::Limit), ("a", ErrorKind::Policy)]
    {
        let error = host.loader.remember(&host.gate, &asked, &values(&[name])).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
    assert_eq!(host.loader.remember(&host.gate, &asked, &values(&[])).unwrap_err().kind(), ErrorKind::Policy);
    assert!(host.loader.pending() == [asked] && host.loader.approvals(&host.gate).is_empty());
}

#[test]
fn an_approval_overrides_no_refusal_and_answers_no_reason_that_comes_later() {
    let mut host = risky([
        CallRule::refuse("cap", ["s/act"]).unless(Condition::argument("a").at_most(10)),
        CallRule::confirm("web", ["s/act"]).when(Condition::called("s/fetch")),
    ]);
    always(&mut host, json!({"a": 1}), &Remember::Tool);
    run(host.check("s__fetch", json!({})));
    always(&mut host, json!({"a": 2}), &Remember::Tool);
    assert_eq!([10, 11].map(|a| host.act(json!({"a": a}))), [Runs, Refuses]);
    assert_eq!(host.loader.approvals(&host.gate)[1].rules().collect::<Vec<_>>(), ["web"]);
}

#[test]
fn only_a_call_that_awaits_confirmation_is_remembered_and_its_approval_is_still_checked() {
    let mut host = risky([]);
    let asked = confirm(host.check("s__act", json!({})));
    host.set_rules([CallRule::refuse("off", ["s/act"])]);
    host.loader.remember(&host.gate, &asked, &Remember::SameArguments).unwrap();
    assert!(host.loader.approve(&host.gate, &host.agent, &asked).unwrap().is_err());
    let late = host.loader.remember(&host.gate, &asked, &Remember::Tool);
    assert_eq!(late.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(host.loader.approvals(&host.gate).len(), 1);
}

#[test]
fn an_approval_ends_when_the_definition_changes_and_outlives_a_reconnection() {
    let mut host = risky([]);
    always(&mut host, json!({}), &Remember::Tool);
    host.set_registry(host.gate.registry().with_server_unavailable("s"));
    assert_eq!(refusal(host.check("s__act", json!({}))), Refusal::Unavailable);
    host.replace_server("s", vec![open_tool("act", "")]);
    assert_eq!(host.act(json!({})), Runs);

    for description in ["Now it also mails a copy.", ""] {
        host.replace_server("s", vec![open_tool("act", description)]);
        assert!(host.loader.approvals(&host.gate).is_empty());
        host.say("Again.");
        host.search("select:s/act");
        assert_eq!(host.act(json!({})), Asks);
    }
}

#[test]
fn an_approval_releases_the_waiting_calls_that_it_covers_when_they_are_checked_again() {
    let mut host = risky([]);
    let sibling = ToolCall::new("sibling", "s__act", json!({}));
    confirm(host.loader.check(&host.gate, &host.agent, &sibling));
    always(&mut host, json!({}), &Remember::Tool);
    run(host.loader.check(&host.gate, &host.agent, &sibling));
    assert!(host.loader.pending().is_empty());
}

#[test]
fn a_rule_can_have_a_plain_approval_remembered() {
    let per_repository = || CallRule::confirm("once", ["s/act"]).remember_values(["repo"]);
    let large =
        CallRule::confirm("large", ["s/act"]).when(Condition::argument("large").equals(true).optional());
    let mut host = risky([per_repository(), large]);
    once(&mut host, json!({"repo": "app", "large": true}));
    let later = [json!({"repo": "app"}), json!({"repo": "vault"}), json!({"repo": "app", "large": true})];
    assert_eq!(later.map(|arguments| host.act(arguments)), [Runs, Asks, Asks]);

    for rules in [
        vec![],
        vec![CallRule::confirm("once", ["s/act"])],
        vec![per_repository().remember_values(["repo", "branch"])],
    ] {
        host.gate = risky(rules).gate;
        assert_eq!(host.act(json!({"repo": "app"})), Asks);
    }
}

#[test]
fn past_the_limit_the_oldest_approval_is_forgotten() {
    let mut host = risky([]);
    (0..=limits::APPROVALS).for_each(|a| always(&mut host, json!({"a": a}), &values(&["a"])));
    assert_eq!([0, 1].map(|a| host.act(json!({"a": a}))), [Asks, Runs]);
}

#[test]
fn batches_remember_an_approval_and_take_the_hosts_refusal() {
    let Host { mut loader, gate, agent, .. } = risky([]);
    let mut batches = Batches::new(["a", "b"].map(|id| ToolCall::new(id, "s__act", json!({}))));
    assert!(matches!(batches.advance(&mut loader, &gate, &agent).unwrap(), Batch::Confirm(_)));
    loader.remember(&gate, &loader.pending()[0], &Remember::Tool).unwrap();
    batches.approve(loader.pending()[0].ticket()).unwrap();
    for _ in 0..2 {
        let Batch::Run(calls) = batches.advance(&mut loader, &gate, &agent).unwrap() else { panic!() };
        batches.answer(loader.withdraw(&calls[0], "fraud", "No.").unwrap(), Outcome::Failed).unwrap();
    }
    let Batch::Done(replies) = batches.advance(&mut loader, &gate, &agent).unwrap() else { panic!() };
    assert_eq!(
        replies.iter().map(|reply| reply.refusal()).collect::<Vec<_>>(),
        [Some(Refusal::Withdrawn); 2]
    );
}

#[test]
fn an_approval_does_not_answer_a_rule_that_began_to_ask_after_the_person_was_asked() {
    let mut host = risky([]);
    let asked = confirm(host.check("s__act", json!({})));
    let policy = host.gate.policy().clone().call_rule(CallRule::confirm("late", ["s/act"]));
    host.gate = host.gate.with_policy(policy).unwrap();
    let refused = host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap_err();
    assert_eq!(refused.refusal(), Some(tool_attention::wire::Refusal::AskAgain), "{}", refused.text());
    assert_eq!(confirm(host.check("s__act", json!({}))).reasons().len(), 2);
}

#[test]
fn a_retry_spends_an_approval_also_while_another_call_is_pending() {
    let mut host = risky([]);
    let sent = ["other", "act"].map(|name| ToolCall::new(name, format!("s__{name}"), json!({})));
    let [_, asked] = sent.each_ref().map(|call| confirm(host.loader.check(&host.gate, &host.agent, call)));
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    host.prepare();
    assert_eq!(
        sent.each_ref().map(|call| decided(host.loader.check(&host.gate, &host.agent, call))),
        [Asks; 2]
    );
}

#[test]
fn a_search_in_the_same_response_is_no_reading_of_a_tool_that_must_be_read_first() {
    let policy = policy_of([]).rule(Rule::new("s/act").read_first());
    let mut host = Host::new(lazy_gate(registry(&[("s", vec![tool("act", "")])]), policy));
    host.say("hello");
    reply(host.check("find_tools", json!({"query": "select:act"})));
    assert_eq!(refusal(host.check("s__act", json!({}))), Refusal::NotLoaded);
}

#[test]
fn an_approval_covers_only_the_causes_that_the_person_was_shown() {
    let either = Condition::any([Condition::called("s/fetch"), !Condition::argument("to").equals("us")]);
    let mut host = host_under([CallRule::confirm("leak", ["s/act"]).when(either)]);
    always(&mut host, json!({"to": "them"}), &Remember::Tool);
    host.restart();
    assert_eq!(host.act(json!({"to": "others"})), Runs);
    run(host.check("s__fetch", json!({})));
    assert_eq!([host.act(json!({"to": "them"})), host.act(json!({"to": "us"}))], [Asks, Asks]);
}

#[test]
fn an_approval_does_not_revive_when_the_definition_changes_back_between_two_calls() {
    let mut host = risky([]);
    always(&mut host, json!({}), &Remember::Tool);
    for description in ["Now it also mails a copy.", ""] {
        host.replace_server("s", vec![open_tool("act", description)]);
        host.say("Again.");
    }
    assert_eq!(host.act(json!({})), Asks);
}
