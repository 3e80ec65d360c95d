//! Policies as files, and the gate against a plain model of them.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Risk};
use tool_attention::score::Conversation;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, Gate, ToolCall, Verdict};

use crate::host::*;

const FIXTURE: &str = include_str!("../fixtures/policy-1.json");

#[test]
fn format_1_opens_whole() {
    let policy = Policy::from_json(FIXTURE).unwrap();
    assert_eq!(serde_json::to_value(&policy).unwrap(), serde_json::from_str::<Value>(FIXTURE).unwrap());
    assert_eq!(Policy::from_json(&format!("\u{feff}{}", FIXTURE.replace('\n', "\r\n\r\n"))).unwrap(), policy);

    let tools = vec![json!({"name": "refund", "description": "Refund."}), tool("login", "")];
    let gate = Gate::builder(registry(&[("shop", tools)]))
        .policy(policy)
        .predicate("in_hours", |_| Ok(true))
        .build()
        .unwrap();
    assert_eq!(gate.risk("shop/refund"), Risk::Irreversible);
    assert!(
        !gate.diagnostics().iter().any(|found| found.to_string().contains("held back")),
        "the stored hash must still match"
    );
}

#[test]
fn a_faulty_policy_names_the_place_and_the_cause() {
    for (text, cause) in [
        ("{\n\"role\": {}}", "unknown field `role`"),
        ("{\n\"roles\": {\"a\": {\"alow\": []}}}", "unknown field `alow`"),
        ("{\n\"rules\": [{\"tools\": [], \"scope\": []}]}", "unknown field `scope`"),
        ("{\n\"rules\": [{\"tools\": [], \"precondition\": {\"after\": \"x\"}}]}", "unknown variant `after`"),
        ("{\n\"roles\": {\"a\": {}, \"a\": {}}}", "`a` is defined twice"),
        ("{\n\"roles\": null}", "expected an object"),
        ("{\n\"version\": 2}", "upgrade"),
        ("\n[]", "expected a map"),
    ] {
        let message = Policy::from_json(text).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("line 2"), "{message}");
    }
}

#[test]
fn idle_patterns_and_unreachable_tools_are_reported() {
    let policy = r#"{"roles": {"r": {"allow": ["s/a", "githb/*"]}}, "rules": [{"tools": ["s/a"], "precondition": {"succeeded": "s/z"}}]}"#;
    let gate =
        lazy_gate(registry(&[("s", vec![tool("a", ""), tool("b", "")])]), Policy::from_json(policy).unwrap());
    assert_eq!(
        gate.diagnostics().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "`s/z` in rule 1 matches no tool",
            "`githb/*` in role `r` matches no tool",
            "`s/b` can be reached by no role"
        ]
    );
}

#[cfg(feature = "validate")]
#[test]
fn the_json_schema_accepts_a_policy_and_rejects_an_unknown_key() {
    let validator = jsonschema::validator_for(&Policy::json_schema()).unwrap();
    assert!(validator.is_valid(&serde_json::from_str(FIXTURE).unwrap()));
    assert!(!validator.is_valid(&json!({"rules": [{"tools": [], "pinned": true}]})));
}

const IDS: [&str; 6] = ["ant/alpha", "ant/bravo", "ant/cargo", "bee/delta", "bee/eagle", "bee/fable"];
const WORDS: [&str; 2] = ["x", "y"];

fn some(rng: &mut Rng, from: &[&'static str]) -> Vec<&'static str> {
    from.iter().copied().filter(|_| rng.bool()).collect()
}

fn patterns(rng: &mut Rng, most: usize) -> Vec<&'static str> {
    let all: Vec<_> = IDS.into_iter().chain(["*", "ant/*", "bee/*"]).collect();
    (0..rng.usize(1..=most)).map(|_| all[rng.usize(..all.len())]).collect()
}

fn condition(rng: &mut Rng, depth: usize) -> Value {
    match rng.usize(..if depth == 0 { 2 } else { 5 }) {
        0 => json!({"milestone": WORDS[rng.usize(..2)]}),
        1 => json!({"succeeded": patterns(rng, 1)[0]}),
        2 => json!({"not": condition(rng, depth - 1)}),
        n => {
            json!({if n == 3 { "all" } else { "any" }: [condition(rng, depth - 1), condition(rng, depth - 1)]})
        }
    }
}

/// The policy's meaning, written as plainly as possible.
struct Reference {
    policy: Value,
    scopes: Vec<&'static str>,
    milestones: Vec<&'static str>,
    succeeded: BTreeSet<&'static str>,
}

impl Reference {
    fn matches(pattern: &Value, id: &str) -> bool {
        pattern == id
            || pattern.as_str().unwrap().strip_suffix('*').is_some_and(|start| id.starts_with(start))
    }

    fn any_matches(patterns: &Value, id: &str) -> bool {
        patterns.as_array().unwrap().iter().any(|pattern| Self::matches(pattern, id))
    }

    fn rules<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Value> {
        self.policy["rules"]
            .as_array()
            .unwrap()
            .iter()
            .filter(move |rule| Self::any_matches(&rule["tools"], id))
    }

    fn in_scope(&self, id: &str) -> bool {
        let role = &self.policy["roles"]["r"];
        let has = |scope: &Value| {
            self.scopes.iter().any(|own| scope == own) || role["scopes"].as_array().unwrap().contains(scope)
        };
        Self::any_matches(&role["allow"], id)
            && !Self::any_matches(&role["deny"], id)
            && self.rules(id).all(|rule| rule["scopes"].as_array().unwrap().iter().all(has))
    }

    fn holds(&self, condition: &Value) -> bool {
        let Some((kind, inner)) = condition.as_object().and_then(|fields| fields.iter().next()) else {
            return true;
        };
        match kind.as_str() {
            "milestone" => self.milestones.iter().any(|reached| inner == reached),
            "succeeded" => self.succeeded.iter().any(|id| Self::matches(inner, id)),
            "not" => !self.holds(inner),
            "all" => inner.as_array().unwrap().iter().all(|part| self.holds(part)),
            _ => inner.as_array().unwrap().iter().any(|part| self.holds(part)),
        }
    }

    fn allows(&self, id: &str) -> bool {
        self.in_scope(id) && self.rules(id).all(|rule| self.holds(&rule["precondition"]))
    }
}

#[test]
fn every_path_agrees_with_a_plain_model_of_the_policy() {
    let listing = |ids: &[&str]| ids.iter().map(|id| tool(&id[4..], "A common thing.")).collect();
    let tools = registry(&[("ant", listing(&IDS[..3])), ("bee", listing(&IDS[3..]))]);
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let rules: Vec<_> = (0..3)
            .map(|_| {
                let precondition = rng.bool().then(|| condition(rng, 2));
                let scopes = if rng.bool() { some(rng, &WORDS) } else { Vec::new() };
                json!({"tools": patterns(rng, 2), "scopes": scopes, "precondition": precondition, "pin": rng.usize(..4) == 0, "companions": patterns(rng, 1)})
            })
            .collect();
        let role = json!({"allow": patterns(rng, 4), "deny": some(rng, &IDS[..2]), "scopes": some(rng, &WORDS[..1])});
        let policy = json!({"roles": {"r": role}, "rules": rules});
        let gate = eager_gate(tools.clone(), serde_json::from_value(policy.clone()).unwrap());
        let mut model = Reference {
            policy,
            scopes: some(rng, &WORDS),
            milestones: some(rng, &WORDS),
            succeeded: BTreeSet::new(),
        };
        let mut host = Host::with(gate, Dialect::OpenAiChat, |loader| loader.run_unloaded(true));
        host.agent = model
            .milestones
            .iter()
            .fold(Agent::new().role("r").scopes(model.scopes.clone()), |agent, name| agent.milestone(*name));

        IDS.iter().for_each(|id| host.loader.prefetch(&host.gate, id).unwrap());
        let mut prefetching = host.clone();
        let shown = prefetching.say("a common thing").body().to_string();
        let selection = host.gate.select(&host.agent, &Conversation::new().user("a common thing")).unwrap();
        for id in IDS {
            assert_eq!(shown.contains(&id[4..]), model.in_scope(id), "index, seed {seed}, {id}");
            assert_eq!(prefetching.is_loaded(id), model.allows(id), "prefetch, seed {seed}, {id}");
            assert!(
                model.allows(id) || !selection.decision(id).unwrap().reason.is_offered(),
                "selection, seed {seed}, {id}"
            );
        }

        host.say("hello");
        for _ in 0..8 {
            let id = IDS[rng.usize(..IDS.len())];
            let wire = id.replace('/', "__");
            let mut probe = host.clone();
            let told = [format!("select:{id}"), "+common".into()]
                .map(|query| reply(probe.check("find_tools", json!({"query": query, "max_results": 9}))));
            assert!(told.iter().flat_map(loaded).all(|id| model.allows(id)), "search, seed {seed}");
            assert_eq!(told[1].text().contains(&wire), model.in_scope(id), "keywords, seed {seed}, {id}");
            assert_eq!(
                reply(probe.check(&format!("{wire}x"), json!({}))).text().contains(&format!(": {wire}")),
                model.in_scope(id),
                "suggestion, seed {seed}"
            );

            let expected = if model.allows(id) {
                None
            } else if model.in_scope(id) {
                Some(Refusal::PreconditionUnmet)
            } else {
                Some(Refusal::OutOfScope)
            };
            let ruling = |verdict| if let Verdict::Run(_) = verdict { None } else { Some(refusal(verdict)) };
            let scripted = ToolCall::new("inner", &wire, json!({})).within(&ToolCall::new(
                "outer",
                "run_script",
                json!({}),
            ));
            assert_eq!(
                ruling(host.loader.clone().check(&host.gate, &host.agent, &scripted)),
                expected,
                "script, seed {seed}, {id}"
            );
            assert_eq!(ruling(host.clone().check(&wire, json!({}))), expected, "direct, seed {seed}, {id}");
            assert_eq!(ruling(host.proxy(&wire, json!({}))), expected, "proxy, seed {seed}, {id}");
            model.succeeded.extend(expected.is_none().then_some(id));
            seen.insert(expected);
        }
    }
    assert_eq!(seen.len(), 3);
}
