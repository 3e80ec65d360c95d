//! How call rules read arguments, and what they make of doubtful ones.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Policy, Risk, Rule};
use tool_attention::{Agent, Gate};

use super::Decided::{self, Asks, Refuses, Runs};
use super::{decided, host_under};
use crate::host::*;

/// What a list of permitted values and a list of forbidden values each make of one value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reading {
    Listed,
    Unlisted,
    /// Both lists refuse it.
    Unclear,
}
use Reading::{Listed, Unclear, Unlisted};

fn decide(rule: CallRule, arguments: &Value) -> Decided {
    let mut host = host_under([rule]);
    host.agent = Agent::new().attribute("team", "blue").attribute("teams", json!(["red", "green"]));
    decided(host.check("s__act", arguments.clone()))
}

fn read(condition: &Condition, arguments: &Value) -> Reading {
    let rule = CallRule::refuse("r", ["s/act"]);
    let (permitting, forbidding) = (rule.clone().unless(condition.clone()), rule.when(condition.clone()));
    match (decide(permitting, arguments), decide(forbidding, arguments)) {
        (Runs, Refuses) => Listed,
        (Refuses, Runs) => Unlisted,
        (Refuses, Refuses) => Unclear,
        other => panic!("{arguments}: {other:?}"),
    }
}

#[track_caller]
fn assert_reads(condition: &Condition, expected: Reading, values: Value) {
    for value in values.as_array().unwrap() {
        assert_eq!(read(condition, &json!({"a": value})), expected, "{value}");
    }
}

fn a() -> Condition {
    Condition::argument("a")
}

#[test]
fn values_are_compared_whole_and_by_type() {
    let owners = a().one_of(["acme", "labs"]);
    assert_reads(&owners, Listed, json!(["acme", ["acme", "labs"]]));
    assert_reads(&owners, Unlisted, json!(["acme2", "", "acme,labs", ["x", "y"]]));
    assert_reads(&owners, Unclear, json!(["ACME", " acme", "ａcme", "ac\u{200b}me", ["acme", "x"]]));
    assert_reads(&owners, Unclear, json!([null, 1, true, {"acme": 1}, [], [["acme"]], ["acme", null]]));
    assert_reads(&a().equals(7), Listed, json!([7, 7.0]));
    assert_reads(&a().equals(7), Unclear, json!(["7"]));
    assert_reads(&a().equals(9_007_199_254_740_993_u64), Unlisted, json!([9_007_199_254_740_992_u64]));
    assert_reads(&a().equals(true), Unclear, json!(["true", 1]));
}

#[test]
fn an_attribute_is_a_value_or_a_list_and_a_missing_one_satisfies_nothing() {
    assert_reads(&a().equals_attribute("team"), Listed, json!(["blue"]));
    assert_reads(&a().equals_attribute("teams"), Listed, json!(["red", ["red", "green"]]));
    assert_reads(&a().equals_attribute("teams"), Unlisted, json!(["blue"]));
    assert_reads(&a().equals_attribute("none"), Unclear, json!(["blue", "", null]));
    assert_reads(&Condition::any([a().equals_attribute("none"), a().equals("x")]), Listed, json!(["x"]));
}

#[test]
fn a_key_that_a_server_may_take_for_the_argument_refuses() {
    for twin in ["Task_Ids", "TASK_IDS", "taskIds", "task-ids", "tas\u{212a}_ids", "ta\u{17f}k_ids"] {
        let condition = Condition::argument("task_ids").equals("ours");
        assert_eq!(read(&condition, &json!({"task_ids": "ours", twin: "theirs"})), Unclear, "{twin}");
        assert_eq!(read(&condition.optional(), &json!({twin: "theirs"})), Unclear, "{twin}");
    }
    let nested = Condition::argument("/files/path").under(["/srv"]);
    assert_eq!(
        read(&nested, &json!({"files": [{"path": "/srv/a"}, {"path": "/srv/b"}], "path": "/etc"})),
        Listed
    );
    for arguments in [
        json!({"files": [{"path": "/srv/a"}, {"path": "/etc"}]}),
        json!({"files": [{"path": "/srv/a"}, {}]}),
        json!({"files": [{"path": "/srv/a", "Path": "/etc"}]}),
        json!({"files": {"path": "/srv/a"}, "FILES": {"path": "/etc"}}),
        json!({"files": "{\"path\": \"/srv/a\"}"}),
    ] {
        assert_eq!(read(&nested, &arguments), Unclear, "{arguments}");
    }
}

#[test]
fn only_an_optional_argument_may_be_left_out() {
    let rule = || CallRule::refuse("r", ["s/act"]);
    for arguments in [json!({}), json!({"a": null}), json!({"a": []})] {
        assert_eq!(read(&a().equals("x"), &arguments), Unclear);
        assert_eq!(decide(rule().unless(a().equals("x").optional()), &arguments), Runs);
        assert_eq!(decide(rule().when(a().equals("x").optional()), &arguments), Runs);
    }
    assert_reads(&a().equals("x").optional(), Unlisted, json!(["y", [null, "y"]]));
    let copies = a().mail_domains(["acme.example"]).optional();
    assert_eq!(decide(rule().unless(copies.clone()), &json!({"a": ""})), Runs);
    assert_eq!(decide(rule().unless(copies), &json!({"a": ["", "x@other.example"]})), Refuses);
    assert_eq!(decide(rule().when(a().equals("").optional()), &json!({"a": ""})), Refuses);
}

#[test]
fn paths_are_compared_by_component() {
    let app = a().under(["/srv/app/"]);
    assert_reads(
        &app,
        Listed,
        json!(["/srv/app", "/srv/app/a b.txt", "/srv//app/./x", "/srv/app/..x/[...id]", "/srv/app/é 100%"]),
    );
    assert_reads(&app, Unlisted, json!(["/srv/app2", "/srv/app2/x", "/srv", "/", "/etc/srv/app"]));
    assert_reads(
        &app,
        Unclear,
        json!([
            "/SRV/App/x",
            "/srv/%61pp/x",
            "/srv/app /x",
            "srv/app",
            "./x",
            "~/x",
            "",
            "C:/srv/app",
            "file:///srv/app"
        ]),
    );
    assert_reads(
        &app,
        Unclear,
        json!([
            "/srv/app/../x",
            "/srv/app/x/..",
            "/srv/x/../app",
            "/srv/app/.. ",
            "/srv/app/%2e%2e/x",
            "/srv/app/a%0Ab",
            "/srv/app/．．/x"
        ]),
    );
    assert_reads(
        &app,
        Unclear,
        json!([
            "/srv/app/..\\x",
            "/srv/app\\x",
            "//srv/app",
            "/srv/app/x\0",
            "/srv/app/x\n/etc",
            ["/srv/app/x", "/etc"]
        ]),
    );
}

#[test]
fn windows_paths_are_compared_as_windows_does() {
    for folder in [r"C:\Work\site", "C:/Work/site/"] {
        let site = a().under([folder]);
        let inside =
            json!([r"C:\Work\site", r"c:\WORK\Site\a b.txt", "C:/Work/site/./x", r"C:\Work/site\\A~1"]);
        assert_reads(&site, Listed, inside);
        assert_reads(&site, Unlisted, json!([r"C:\Work\site2\x", r"D:\Work\site", r"C:\Work", r"C:\"]));
        let leaving = json!([r"C:\Work\site\..\x", r"C:\Work\site/.. \x", r"C:\Work\site\%2e%2e\x"]);
        let relative = json!([r"C:Work\site", r"\Work\site", r"Work\site", "C:", r"%TEMP%\x"]);
        let aliases = json!([
            r"C:\Work\site.\x",
            r"C:\Work\site \x",
            r"C:\Work\SITE~1",
            "/Work/site",
            r"\\pc\c$\Work\site"
        ]);
        let devices = json!([
            r"\\?\C:\Work\site",
            r"\\.\C:\Work\site",
            "//./pipe/x",
            r"C:\Work\site\nul.txt",
            r"C:\Work\site\COM¹"
        ]);
        let streams = json!([r"C:\Work\site\a:b", r"C:\Work\site::$INDEX_ALLOCATION\x", r"C:\Work\site\*"]);
        [leaving, relative, aliases, devices, streams]
            .into_iter()
            .for_each(|paths| assert_reads(&site, Unclear, paths));
    }
    let share = a().under([r"\\files\team\site"]);
    assert_reads(&share, Listed, json!([r"\\FILES\Team\site\x", "//files/team/site"]));
    assert_reads(&share, Unlisted, json!([r"\\files\other\site", r"\\files\team\site2"]));
    assert_reads(
        &share,
        Unclear,
        json!([r"\\files.corp\team\site", r"\\files", r"Z:\site", r"\\?\UNC\files\team\site"]),
    );
    let either = a().under(["/srv/app", r"C:\Work\é"]);
    assert_reads(&either, Listed, json!(["/srv/app/x", r"C:\Work\é\x"]));
    assert_reads(&either, Unlisted, json!(["/etc", r"C:\Windows"]));
    assert_reads(&either, Unclear, json!([r"C:\Work\É", r"C:\srv\app", "/mnt/c/Work/é"]));
}

#[test]
fn urls_are_compared_by_host() {
    let hosts =
        a().url_hosts(["docs.example", "*.acme.example", "app.example:8080", "192.0.2.1", "[2001:db8::1]"]);
    assert_reads(
        &hosts,
        Listed,
        json!([
            "https://docs.example",
            "HTTP://DOCS.example.:80/a?b=c@d#e",
            "https://docs.example/wiki/Zürich",
            "https://a.b.acme.example/",
            "https://docs.example/i?filter[state]=open&q={a|b}^\"c\"&rate=5%#x#y",
            "https://docs.example?page[size]=5",
            "http://app.example:8080/",
            "http://192.0.2.1/",
            "http://[::ffff:192.0.2.1]/",
            "http://[2001:DB8:0::1]/",
        ]),
    );
    assert_reads(
        &hosts,
        Unlisted,
        json!([
            "https://docs.example.other.example/",
            "https://xdocs.example",
            "https://a.docs.example",
            "https://acme.example",
            "https://xacme.example",
            "https://other.example/docs.example",
            "https://other.example/?u=https://docs.example",
        ]),
    );
    assert_reads(
        &hosts,
        Unclear,
        json!([
            "https://docs.example:8443/",
            "http://app.example/",
            "https://docs.example:99999/",
            "docs.example",
            "//docs.example",
            "https:docs.example",
            "https:///docs.example",
            "ftp://docs.example",
            "file://docs.example/x",
            " https://docs.example",
            "https://docs.example@other.example",
            "https://other.example@docs.example",
            "https://docs.example\\@other.example",
            "https://other.example\\.acme.example",
            "https://docs.example#@other.example",
            "https://other.example;.acme.example",
            "https://other.example%2f.acme.example",
            "https://docs.exa\tmple",
            "https://dоcs.example",
            "https://docs。example",
            "https://docs.example https://other.example",
            "https://.acme.example",
            "http://3221225985/",
            "http://0xc0.0.2.1/",
            "http://192.0.2.01/",
            "http://192.0.513/",
        ]),
    );
}

#[test]
fn mail_addresses_are_compared_by_domain() {
    let domains = a().mail_domains(["acme.example"]);
    assert_reads(
        &domains,
        Listed,
        json!([
            "ann@acme.example",
            "A.O'Neil+x@ACME.example",
            "r&d@acme.example",
            "josé=x@acme.example",
            ["a@acme.example", "b@acme.example"]
        ]),
    );
    assert_reads(
        &domains,
        Unlisted,
        json!(["ann@acme.example.other.example", "ann@xacme.example", "acme.example@other.example"]),
    );
    assert_reads(
        &domains,
        Unclear,
        json!([
            "x@other.example, ann@acme.example",
            "x@other.example;ann@acme.example",
            "x@other.example ann@acme.example",
            "x@other.example@acme.example",
            "\"x@other.example\"@acme.example",
            "x%other.example@acme.example",
            "other.example!x@acme.example",
            "=?utf-8?q?x=40other.example=3e?=@acme.example",
            "x@other.example <ann@acme.example>",
            " <ann@acme.example>",
            "ann@acme.example\r\nBcc: x@other.example",
            "ann@acme.example(x)",
            "ann@[192.0.2.1]",
            "x\u{140}other.example@acme.example",
            "ann@аcme.example",
            "ann",
            "",
            ["ann@acme.example", "x@other.example"],
        ]),
    );
}

#[test]
fn amounts_are_exact_and_never_negative() {
    assert_reads(&a().at_most(100), Listed, json!([0, -0.0, 99.99, 100, 100.0]));
    assert_reads(&a().at_most(100), Unlisted, json!([100.000_000_000_001, u64::MAX]));
    assert_reads(&a().at_most(100), Unclear, json!([-1, i64::MIN, 1e300, "50", true, [1, 101]]));
    assert_reads(&a().below(100), Unlisted, json!([100]));
    assert_reads(&a().between(-5, 5), Listed, json!([-5, 5]));
    assert_reads(&a().between(-5, 5), Unlisted, json!([-5.1, 6]));
}

#[test]
fn any_one_exception_ends_a_waiver_and_lists_add_up() {
    let listed = a().one_of([1, 2]).one_of([3]);
    let waiver = CallRule::waive("r", ["s/act"]).when(listed).unless(a().equals(1)).unless(a().equals(3));
    let mut host =
        whole(&["act"], Policy::new().rule(Rule::new("s/act").risk(Risk::Irreversible)).call_rule(waiver));
    assert_eq!(
        [1, 2, 3, 4].map(|a| decided(host.check("s__act", json!({"a": a})))),
        [Asks, Runs, Asks, Asks]
    );
}

#[test]
fn doubt_refuses_where_a_rule_would_ask_and_waives_nothing() {
    let large = || CallRule::confirm("r", ["s/act"]).unless(a().at_most(100));
    assert_eq!(
        [json!(100), json!(101), json!(-1)].map(|a| decide(large(), &json!({"a": a}))),
        [Runs, Asks, Refuses]
    );

    let small = CallRule::waive("r", ["s/act"]).when(a().at_most(100));
    let mut host =
        whole(&["act"], Policy::new().rule(Rule::new("s/act").risk(Risk::Irreversible)).call_rule(small));
    let verdicts =
        [json!(100), json!(101), json!(-1)].map(|a| decided(host.check("s__act", json!({"a": a}))));
    assert_eq!(verdicts, [Runs, Asks, Asks]);
}

#[test]
fn rules_read_the_repaired_arguments() {
    let tools = registry(&[("s", vec![tool_with("act", "", json!({"a": {"type": "number"}}))])]);
    let policy = Policy::new().call_rule(CallRule::confirm("r", ["*"]).unless(a().at_most(100)));
    let mut host = Host::new(Gate::builder(tools).policy(policy).build().unwrap());
    host.say("hello");
    assert_eq!(["100", "101"].map(|a| decided(host.check("s__act", json!({"a": a})))), [Runs, Asks]);
}

#[test]
fn the_strictest_rule_wins_in_any_order() {
    let mut rules = [
        CallRule::waive("waive", ["*"]),
        CallRule::confirm("ask", ["s/*"]).unless(a().at_most(1)),
        CallRule::refuse("first", ["s/act"]).unless(a().at_most(2)),
        CallRule::refuse("second", ["s/act"]).unless(a().at_most(2)),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        rng.shuffle(&mut rules);
        let policy = Policy::new().rule(Rule::new("*").risk(Risk::Irreversible));
        let mut host = whole(&["act"], rules.iter().cloned().fold(policy, Policy::call_rule));
        assert_eq!([1, 2].map(|a| decided(host.check("s__act", json!({"a": a})))), [Runs, Asks]);
        assert!(reply(host.check("s__act", json!({"a": 3}))).text().contains("`first`"));
    }
}
