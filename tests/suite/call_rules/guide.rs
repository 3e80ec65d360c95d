//! The rules that `docs/policy.md` shows, read from that page and applied together.

use std::{env, fs};

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::{Agent, Dialect, ToolRegistry};

use super::Decided::{self, Asks, Refuses, Runs};
use super::decided;
use crate::host::*;

const GUIDE: &str = include_str!("../../../docs/policy.md");

fn json_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```json").skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

/// What a catalogue calls the guide's tools for refunds and mail, and their arguments.
struct Names {
    refund: &'static str,
    amount: &'static str,
    mail: &'static str,
    to: &'static str,
}

fn six_rules(names: &Names) -> Policy {
    let section = GUIDE.split("\n### ").find(|section| section.starts_with("Common rules")).unwrap();
    let blocks: Vec<Value> = json_blocks(section).take(6).map(|block| block.parse().unwrap()).collect();
    assert_eq!(blocks.len(), 6);
    let rules: Vec<_> = blocks.iter().flat_map(|block| block["call_rules"].as_array().unwrap()).collect();
    let policy =
        json!({"call_rules": rules, "rules": [{"tools": ["billing/refund"], "risk": "irreversible"}]});
    let renamed = [
        ("billing/refund", names.refund),
        ("amount", names.amount),
        ("mail/send", names.mail),
        ("to", names.to),
    ];
    let rename = |text: String, (old, new)| text.replace(&format!("\"{old}\""), &format!("\"{new}\""));
    Policy::from_json(&renamed.into_iter().fold(policy.to_string(), rename)).unwrap()
}

/// Checks a call, and approves it if it asks.
#[track_caller]
fn decide(host: &mut Host, id: &str, arguments: Value) -> Decided {
    let decision = decided(host.proxy_without_answer(id, arguments));
    for asked in host.loader.pending() {
        host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    }
    decision
}

impl Host {
    fn proxy_without_answer(&mut self, id: &str, arguments: Value) -> tool_attention::Verdict {
        self.check("call_tool", json!({"name": id.replace('/', "__"), "arguments": arguments}))
    }
}

/// Returns the policy's diagnostics.
fn assert_the_six_rules_hold(registry: ToolRegistry, names: &Names) -> Vec<String> {
    let mut host = Host::with(lazy_gate(registry, six_rules(names)), Dialect::Anthropic, |loader| {
        loader.signatures(false).run_unloaded(true)
    });
    host.agent = Agent::new().attribute("organisation", "initech");
    host.say("hello");
    let host = &mut host;

    let branches = |owner| decide(host, "github/list_branches", json!({"owner": owner, "repo": "app"}));
    assert_eq!(["acme", "initech", "globex"].map(branches), [Runs, Runs, Refuses]);
    assert_eq!(decide(host, "github/get_me", json!({})), Runs);

    let write = |path| decide(host, "filesystem/write_file", json!({"path": path, "content": ""}));
    assert_eq!(
        ["/srv/app/a", "/srv/app/b", "/srv/app2/a", "/srv/app/../a"].map(write),
        [Asks, Runs, Refuses, Refuses]
    );
    let branch =
        |repo| decide(host, "github/create_branch", json!({"owner": "acme", "repo": repo, "branch": "b"}));
    assert_eq!(["app", "app", "site"].map(branch), [Asks, Runs, Asks]);

    let refund = |amount| decide(host, names.refund, json!({"return_id": "r", names.amount: amount}));
    assert_eq!([100.0, 100.01, 299.99, -1.0, 299.98].map(refund), [Runs, Asks, Refuses, Refuses, Asks]);

    let mail =
        |host: &mut Host, to| decide(host, names.mail, json!({names.to: to, "subject": "s", "message": "m"}));
    let post =
        |host: &mut Host| decide(host, "slack/slack_post_message", json!({"channel_id": "C1", "text": "t"}));
    let fetch = |host: &mut Host, url| decide(host, "fetch/fetch", json!({"url": url}));
    assert_eq!(fetch(host, "https://docs.rs.other.example/"), Refuses);
    assert_eq!(
        [mail(host, "ann@acme.example"), mail(host, "ann@other.example"), post(host)],
        [Runs, Refuses, Runs]
    );
    assert_eq!([fetch(host, "https://docs.rs/serde"), post(host)], [Runs, Asks]);
    assert_eq!([(); 5].map(|()| mail(host, "ann@acme.example")), [Asks, Asks, Asks, Asks, Refuses]);
    host.gate.diagnostics().iter().map(ToString::to_string).collect()
}

#[test]
fn every_policy_in_the_guide_opens() {
    let policies: Vec<_> = json_blocks(GUIDE).map(|block| Policy::from_json(block).unwrap()).collect();
    assert!(policies.len() > 6);
}

#[test]
fn the_six_rules_do_what_the_guide_says() {
    let taking = |name, arguments: &[&str]| {
        let properties: Value = arguments.iter().map(|argument| (*argument, json!({}))).collect();
        json!({"name": name, "inputSchema": {"type": "object", "properties": properties, "additionalProperties": true}})
    };
    let repository = ["owner", "repo"];
    let tools = registry(&[
        (
            "github",
            vec![
                taking("list_branches", &repository),
                taking("create_branch", &repository),
                taking("get_me", &[]),
            ],
        ),
        ("filesystem", vec![taking("write_file", &["path"])]),
        ("fetch", vec![taking("fetch", &["url"])]),
        ("slack", vec![taking("slack_post_message", &[]), taking("slack_reply_to_thread", &[])]),
        ("billing", vec![taking("refund", &["amount"])]),
        ("mail", vec![taking("send", &["to", "cc"])]),
    ]);
    let names = Names { refund: "billing/refund", amount: "amount", mail: "mail/send", to: "to" };
    assert_eq!(assert_the_six_rules_hold(tools, &names), [""; 0]);
}

/// None of the real servers refunds or sends mail, so those two tools come from the Seal-Tools suite.
#[test]
#[ignore = "needs TOOL_ATTENTION_SHARED"]
fn the_six_rules_hold_on_the_real_catalogues() {
    let shared = env::var("TOOL_ATTENTION_SHARED").expect("set TOOL_ATTENTION_SHARED");
    let read = |file: String| fs::read_to_string(format!("{shared}/{file}")).unwrap();
    let mut builder =
        ToolRegistry::builder().catalogue_json(&read("suites/seal-tools/tools.json".into())).unwrap();
    for server in ["github", "filesystem", "fetch", "slack"] {
        builder =
            builder.server(server, &read(format!("catalogues/{server}.json")).parse().unwrap()).unwrap();
    }
    let names = Names {
        refund: "seal/requestRefund",
        amount: "refund_amount",
        mail: "seal/sendEngagementEmail",
        to: "email_address",
    };
    let diagnostics = assert_the_six_rules_hold(builder.build().unwrap(), &names);
    assert!(
        matches!(&diagnostics[..], [owner, cc] if owner.contains("`github/create_repository`") && cc.starts_with("`cc`")),
        "{diagnostics:?}"
    );
}
