//! Call rules as files and in code, and the mistakes that are reported.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Judgement, Policy, Risk, Rule};
use tool_attention::{ErrorKind, Gate, ToolRegistry};

use crate::host::*;

const FIXTURE: &str = include_str!("../../fixtures/policy-1-call-rules.json");

#[test]
fn a_file_with_every_key_opens_whole_and_equals_the_same_in_code() {
    let policy = Policy::from_json(FIXTURE).unwrap();
    assert_eq!(serde_json::to_value(&policy).unwrap(), serde_json::from_str::<Value>(FIXTURE).unwrap());

    let argument = Condition::argument;
    let rules = [
        CallRule::refuse("own-repositories", ["github/*"]).except(["github/get_me"]).unless(Condition::any(
            [
                argument("owner").one_of(["acme", "acme-labs"]),
                argument("owner").equals_attribute("organisation"),
            ],
        )),
        CallRule::refuse("app-folder", ["filesystem/write_file"])
            .unless(argument("path").under(["/srv/app"]))
            .unless(!argument("path").under(["/srv/app/.git"]))
            .message("Write only under /srv/app."),
        CallRule::refuse("known-hosts", ["fetch/fetch"]).unless(argument("url").url_hosts([
            "docs.rs",
            "*.acme.example",
            "localhost:8080",
        ])),
        CallRule::refuse("internal-copies", ["mail/send"])
            .unless(argument("/message/cc").mail_domains(["acme.example"]).optional()),
        CallRule::waive("small-refund", ["billing/refund"])
            .when(argument("amount").at_most(99.99))
            .unless(argument("urgent").equals(true)),
        CallRule::refuse("refund-budget", ["billing/refund"])
            .unless(Condition::any([Condition::total("amount").below(500), Condition::scope("unlimited")])),
        CallRule::refuse("five-mails", ["mail/send"]).unless(Condition::calls_at_most(5)),
        CallRule::confirm("after-the-web", ["mail/send"])
            .when(Condition::called("fetch/*"))
            .remember_values(["to"]),
        CallRule::confirm("thermostat", ["house/set"]).unless(argument("degrees").between(-5, 25)),
        CallRule::confirm("shell", ["host/shell"]).remember_tool(),
    ];
    let base = Policy::new()
        .rule(Rule::new("billing/refund").risk(Risk::Irreversible).read_first())
        .host_tool("shell");
    assert_eq!(rules.into_iter().fold(base, Policy::call_rule), policy);
}

#[cfg(feature = "validate")]
#[test]
fn the_json_schema_knows_call_rules() {
    let validator = jsonschema::validator_for(&Policy::json_schema()).unwrap();
    assert!(validator.is_valid(&serde_json::from_str(FIXTURE).unwrap()));
    for (right, wrong) in [("url_hosts", "hosts"), ("99.99", "\"99.99\""), ("\"waive\"", "\"allow\"")] {
        assert!(
            !validator.is_valid(&serde_json::from_str(&FIXTURE.replace(right, wrong)).unwrap()),
            "{wrong}"
        );
    }
}

#[test]
fn a_rule_that_makes_no_sense_is_an_error_with_its_line() {
    for (keys, cause) in [
        (r#""if": {}"#, "unknown field `if`"),
        (r#""when": null"#, "expected a condition"),
        (r#""when": {}"#, "exactly one of `argument`"),
        (r#""when": {"argument": "a", "matches": "x"}"#, "unknown field `matches`"),
        (r#""when": {"argument": "a", "equals": 1, "equals": 2}"#, "duplicate field `equals`"),
        (r#""when": {"argument": "a"}"#, "exactly one of `equals`"),
        (r#""when": {"argument": "a", "equals": 1, "below": 2}"#, "exactly one of `equals`"),
        (r#""when": {"argument": "a", "equals": 1, "called": "s/*"}"#, "exactly one of `argument`"),
        (r#""when": {"called": "s/*", "at_most": 2}"#, "needs `argument` or `total`"),
        (r#""when": {"argument": "a", "equals": ["x"]}"#, "is an array"),
        (r#""when": {"argument": "a", "equals": null}"#, "is null"),
        (r#""when": {"argument": "a", "one_of": []}"#, "`one_of` is empty"),
        (r#""when": {"all": []}"#, "`all` is empty"),
        (r#""when": {"argument": "a", "under": ["srv"]}"#, "`srv` must be an absolute path"),
        (r#""when": {"argument": "a", "under": ["/srv/*"]}"#, "takes no patterns"),
        (r#""when": {"argument": "a", "url_hosts": ["https://docs.rs"]}"#, "like `example.com`"),
        (r#""when": {"argument": "a", "url_hosts": ["*docs.rs"]}"#, "like `example.com`"),
        (r#""when": {"argument": "a", "mail_domains": ["@acme.example"]}"#, "like `example.com`"),
        (r#""when": {"argument": "a", "at_most": -1}"#, "use `between`"),
        (r#""when": {"argument": "a", "at_most": 1e30}"#, "up to 10^20"),
        (r#""when": {"argument": "a", "between": [2, 1]}"#, "smaller number first"),
        (r#""unless": {"total": "a", "equals": 1}"#, "`at_most` and `below`"),
        (r#""unless": {"called": "s/login"}"#, "use `succeeded`"),
        (r#""when": {"calls_at_most": 5}"#, "more calls must never help"),
        (r#""when": {"scope": "intern"}"#, "never make a rule stricter"),
        (r#""remember": []"#, "only with `confirm`"),
        (r#""message": "a"}, {"name": "r", "tools": ["*"], "then": "waive""#, "two call rules are named `r`"),
    ] {
        let text = format!(
            "{{\"call_rules\": [\n{{\"name\": \"r\", \"tools\": [\"*\"], \"then\": \"refuse\", {keys}}}]}}"
        );
        let message = Policy::from_json(&text).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("line 2"), "{keys}: {message}");
    }
}

#[test]
fn a_gate_takes_no_rule_that_makes_no_sense() {
    let gate = Gate::builder(ToolRegistry::default())
        .call_check("own", |_| Ok(Judgement::NoObjection))
        .build()
        .unwrap();
    let rule = || CallRule::refuse("r", ["*"]);
    for (rule, cause) in [
        (rule().unless(Condition::argument("a")), "in call rule `r`"),
        (rule().unless(Condition::total("a").below(f64::NAN)), "`below` takes a number"),
        (rule().when((0..100).fold(Condition::called("*"), |inner, _| !inner)), "nested"),
        (CallRule::refuse(" ", ["*"]), "needs a name"),
        (CallRule::refuse("own", ["*"]), "both a call rule and a call check"),
    ] {
        let error = gate.with_policy(Policy::new().call_rule(rule)).unwrap_err();
        assert!(error.kind() == ErrorKind::Policy && error.to_string().contains(cause), "{error}");
    }
    let unfinished = Policy::new().call_rule(rule().when(Condition::total("a")));
    assert!(Gate::builder(ToolRegistry::default()).policy(unfinished).build().is_err());
}

#[test]
fn unknown_arguments_and_wire_names_are_reported() {
    let nested = json!({"files": {"type": "array", "items": {"properties": {"path": {}}}}, "owner": {}});
    let tools = registry(&[("git", vec![tool_with("push", "", nested), tool("me", "")])]);
    let refuse_unless =
        |name, tools, condition: Condition| CallRule::refuse(name, [tools]).unless(condition.equals("x"));
    let rules = [
        refuse_unless("everywhere", "git/*", Condition::argument("owner")),
        refuse_unless("excepted", "git/*", Condition::argument("owner")).except(["git/me"]),
        refuse_unless("optional", "git/*", Condition::argument("owner").optional()),
        refuse_unless("misspelt", "git/*", Condition::argument("onwer").optional()),
        refuse_unless("nested", "git/push", Condition::argument("/files/path")),
        refuse_unless("dotted", "git/push", Condition::argument("files.path")),
        CallRule::confirm("names", ["git/push", "host/shell", "host/edit"]).except(["git__push", "git__*"]),
    ];
    let policy = rules.into_iter().fold(Policy::new().host_tool("shell"), Policy::call_rule);
    let found: Vec<_> = lazy_gate(tools, policy).diagnostics().iter().map(ToString::to_string).collect();
    assert_eq!(
        found,
        [
            "`git__push` in call rule `names` matches no tool: a policy takes ids, as in `git/push`",
            "`git__*` in call rule `names` matches no tool: a policy takes ids, as in `git/*`",
            "`owner` in call rule `everywhere` is not an argument of `git/me`",
            "`onwer` in call rule `misspelt` is not an argument of `git/me`, `git/push`",
            "`files.path` in call rule `dotted` is not an argument of `git/push`",
        ]
    );
}
