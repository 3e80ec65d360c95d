//! What the model and the person are told.

use serde_json::json;
use tool_attention::gate::{CallRule, Condition, Policy, Precondition, Risk, Rule};
use tool_attention::{Agent, Gate};

use super::host_under;
use crate::host::*;

const REFUSED: &str = "This call of s__act was refused, so nothing ran.";

#[test]
fn a_refusal_says_what_is_wrong_and_whether_another_try_can_help() {
    let rule = || CallRule::refuse("r", ["s/act"]);
    let a = || Condition::argument("a");
    let retry = "A call with other arguments may be allowed.";
    for (rule, expected) in [
        (rule().unless(a().at_most(60)), format!("The rule `r` forbids it: `a` must be at most 60. {retry}")),
        (
            rule().unless(Condition::any([a().one_of([1, 60]), a().equals_attribute("secret")])),
            format!("The rule `r` forbids it: `a` must be 1 or 60, or `a` must be the agent's own `secret`. {retry}"),
        ),
        (
            rule().unless(Condition::total("a").below(100)),
            format!("The rule `r` forbids it: the total of `a` in this conversation must be below 100, and 60 is used, so `a` must be below 40. {retry}"),
        ),
        (
            rule().unless(Condition::total("a").at_most(60)),
            "The rule `r` forbids it: the total of `a` in this conversation must be at most 60, and all of that is used. Do not try again.".into(),
        ),
        (
            rule().unless(Condition::calls_at_most(1)),
            "The rule `r` forbids it: this conversation has reached its limit of 1 such call. Do not try again.".into(),
        ),
        (
            rule().when(Condition::called("s/*")),
            "The rule `r` forbids it: s__act has been called in this conversation. Do not try again.".into(),
        ),
        (rule().unless(a().at_most(60)).message("Ask a manager."), "Ask a manager.".into()),
    ] {
        let mut host = host_under([rule]);
        host.agent = Agent::new().attribute("secret", 12345);
        run(host.check("s__act", json!({"a": 60})));
        assert_eq!(reply(host.check("s__act", json!({"a": 70}))).text(), format!("{REFUSED} {expected}"));
    }
}

#[test]
fn a_doubt_is_explained_and_the_models_own_key_stays_text() {
    let rule = CallRule::confirm("r", ["s/act"])
        .unless(Condition::argument("to").equals("x"))
        .message("For people.");
    let mut host = host_under([rule]);
    for (arguments, doubt) in [
        (json!({}), "`to` is missing or empty"),
        (json!({"to": 1}), "`to` must be a string, but is a number"),
        (json!({"to": "x", "To": "y"}), "`to` must not be spelt `To`"),
    ] {
        let text = reply(host.check("s__act", arguments)).text().to_owned();
        assert!(text.contains(doubt) && !text.contains("For people."), "{text}");
    }
}

#[test]
fn a_confirmation_gives_every_reason() {
    let policy = Policy::new()
        .rule(Rule::new("s/act").risk(Risk::Irreversible))
        .call_rule(CallRule::confirm("web", ["s/act"]).when(Condition::called("s/fetch")))
        .call_rule(CallRule::confirm("large", ["s/act"]).message("This is a lot."));
    let mut host = whole(&["act", "fetch"], policy);
    run(host.check("s__fetch", json!({})));
    let asked = confirm(host.check("s__act", json!({})));
    let reasons: Vec<_> = asked.reasons().iter().map(|reason| (reason.rule(), reason.to_string())).collect();
    assert_eq!(
        reasons,
        [
            (None, "This call cannot be undone.".into()),
            (Some("large"), "This is a lot.".into()),
            (
                Some("web"),
                "The rule `web` asks for confirmation: s__fetch has been called in this conversation."
                    .to_owned()
            ),
        ]
    );
    host.restart();
    assert_eq!(host.loader.pending()[0].reasons(), asked.reasons());
}

#[test]
fn only_a_precondition_that_can_still_be_met_reads_as_temporary() {
    let succeeded = |id: &str| Precondition::Succeeded(id.into());
    let custom = |name: &str| Precondition::Custom(name.into());
    let lasting = "s__act cannot be used after s__fetch has run in this conversation. Do not try again.";
    let waiting =
        "s__act is temporarily unavailable: it needs a successful call of s__login. Try again after that.";
    for (condition, expected) in [
        (!succeeded("s/fetch"), lasting),
        (Precondition::All(vec![succeeded("s/login"), !succeeded("s/f*")]), lasting),
        (Precondition::Any(vec![succeeded("s/login"), !succeeded("s/fetch")]), waiting),
        (Precondition::All(vec![succeeded("s/fetch"), succeeded("s/login")]), waiting),
        (
            custom("under5"),
            "s__act cannot be used, because the condition `under5` does not hold. Trying again will not help while that is so.",
        ),
        (
            custom("broken"),
            "s__act needs a check that cannot be made at present. Trying again later may help.",
        ),
    ] {
        let tools = registry(&[("s", ["act", "fetch", "login"].map(|name| tool(name, "")).into())]);
        let gate = Gate::builder(tools)
            .policy(Policy::new().rule(Rule::new("s/act").precondition(condition)))
            .predicate("under5", |_| Ok(false))
            .predicate("broken", |_| Err("no database".into()));
        let mut host = Host::new(gate.build().unwrap());
        host.say("hello");
        run(host.call("s__fetch", json!({})).0);
        assert_eq!(reply(host.check("s__act", json!({}))).text(), expected);
    }
}
