//! What the gate makes of a conversation, with default settings.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Reason, Rule, Settings};
use tool_attention::score::{Calibration, Conversation, Query, TfIdf};
use tool_attention::{Agent, Error, ErrorKind, Gate, IntentScorer, ToolRegistry};

/// A definition of ordinary size, since a tiny one is worth loading on next to no evidence.
fn tool(name: &str, description: &str, required: &[&str]) -> Value {
    let mut properties = json!({"options": {"type": "object", "default": {"padding": "0 ".repeat(400)}}});
    required.iter().for_each(|name| properties[name] = json!({"type": "string"}));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"name": name, "description": description, "inputSchema": schema})
}

fn servers() -> Vec<(&'static str, Vec<Value>)> {
    vec![
        (
            "building",
            vec![
                tool("thermostat_set", "Set the thermostat's target temperature.", &["degrees"]),
                tool("door_unlock", "Unlock a door.", &["door"]),
                tool("lights_dim", "Dim the lights.", &["level"]),
            ],
        ),
        (
            "archive",
            vec![
                tool("memo_find", "Find a memo by its subject.", &["subject"]),
                tool("memo_shred", "Destroy a memo for good.", &["memo_id"]),
            ],
        ),
        ("language", vec![tool("translate_text", "Translate text into another language.", &["text"])]),
        (
            "courier",
            vec![
                tool("parcel_track", "Track a parcel.", &["number"]),
                tool("pickup_book", "Book a pickup.", &["address"]),
            ],
        ),
        (
            "garden",
            vec![
                tool("list_beds", "List the beds.", &[]),
                tool("sprinkler_run", "Water with the sprinkler.", &["bed_id"]),
                tool("compost_order", "Order compost.", &["bags"]),
            ],
        ),
        (
            "kitchen",
            vec![
                tool("kettle_boil", "Boil the kettle.", &[]),
                tool("oven_preheat", "Preheat the oven.", &["degrees"]),
            ],
        ),
    ]
}

fn registry_of(servers: Vec<(&str, Vec<Value>)>) -> ToolRegistry {
    let add = |builder: tool_attention::registry::RegistryBuilder, (name, tools)| {
        builder.server(name, &Value::Array(tools)).unwrap()
    };
    servers.into_iter().fold(ToolRegistry::builder(), add).build().unwrap()
}

fn registry() -> ToolRegistry {
    registry_of(servers())
}

/// Scores as its inner scorer does, but has no calibration. With `fails`, it never scores.
struct Homemade {
    inner: Box<dyn IntentScorer>,
    fails: bool,
}

impl IntentScorer for Homemade {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(Self { inner: self.inner.index(registry)?, ..*self }))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        if self.fails { Err(Error::scorer("down")) } else { self.inner.score(query) }
    }
}

fn homemade(fails: bool) -> Homemade {
    Homemade { inner: Box::new(TfIdf::new()), fails }
}

/// One gate that loads by expected value, and one that loads by threshold.
fn gates() -> [Gate; 2] {
    [Gate::new(registry()), Gate::builder(registry()).scorer(homemade(false)).build().unwrap()]
}

fn offered(gate: &Gate, conversation: &Conversation<'_>) -> Vec<String> {
    gate.select(&Agent::new(), conversation)
        .unwrap()
        .tools()
        .map(|tool| tool.id().name().to_owned())
        .collect()
}

#[track_caller]
fn assert_offered(conversation: &Conversation<'_>, wanted: &str, unwanted: &str) {
    for gate in gates() {
        let names = offered(&gate, conversation);
        assert!(names.iter().any(|name| name == wanted), "{wanted} is not in {names:?} for {conversation:?}");
        assert!(names.iter().all(|name| name != unwanted), "{unwanted} is in {names:?} for {conversation:?}");
    }
}

fn chance(gate: &Gate, conversation: &Conversation<'_>, id: &str) -> f32 {
    gate.select(&Agent::new(), conversation).unwrap().decision(id).unwrap().probability.unwrap()
}

fn after_an_offer(answer: &str) -> Conversation<'_> {
    Conversation::new().user("the office is freezing").assistant("shall I raise the thermostat?").user(answer)
}

fn default_weights() -> Calibration {
    TfIdf::new().calibration().unwrap()
}

#[test]
fn a_plain_request_loads_its_tool() {
    assert_offered(&Conversation::new().user("where is parcel 88?"), "parcel_track", "kettle_boil");
}

#[test]
fn agreeing_loads_what_only_the_assistant_named() {
    for answer in ["go ahead", "Yes, do it", "ok thanks", "👍", "tak", "22"] {
        assert_offered(&after_an_offer(answer), "thermostat_set", "parcel_track");
    }
}

#[test]
fn an_offer_is_found_without_a_question_mark_and_before_a_last_remark() {
    let reply = "It is 14 degrees. I can unlock the door for you. It takes a second.";
    assert_offered(
        &Conversation::new().user("brr").assistant(reply).user("sure"),
        "door_unlock",
        "parcel_track",
    );
}

#[test]
fn thanking_or_declining_loads_nothing() {
    let done = Conversation::new().user("track parcel 88").succeeded("courier/parcel_track", "in transit");
    let done = done.assistant("The parcel is in transit.");
    for gate in gates() {
        for words in ["thanks", "Thank you!", "ok great, thanks", "merci"] {
            assert_eq!(offered(&gate, &done.clone().user(words)), [""; 0], "{words}");
        }
        for words in [
            "no thanks",
            "Don't",
            "Not now",
            "never mind",
            "Thanks, that's all I needed",
            "Thanks, that worked!",
            "Merci beaucoup",
            "Vielen Dank",
            "ありがとうございます",
            "감사합니다",
        ] {
            assert_eq!(offered(&gate, &after_an_offer(words)), [""; 0], "{words}");
        }
        assert_eq!(offered(&gate, &Conversation::new()), [""; 0]);
    }
}

#[test]
fn a_request_beside_thanks_or_a_refusal_still_counts() {
    for words in ["thanks, now boil the kettle", "no, boil the kettle", "don't, boil the kettle"] {
        assert_offered(&after_an_offer(words), "kettle_boil", "parcel_track");
    }
}

#[test]
fn a_result_that_points_to_another_system_loads_its_tool() {
    let asked = Conversation::new().user("find the memo on the samples");
    assert_offered(&asked, "memo_find", "parcel_track");
    let pointed =
        asked.succeeded("archive/memo_find", "The samples went by courier as parcel 88; track it there.");
    assert_offered(&pointed, "parcel_track", "kettle_boil");
}

#[test]
fn the_rest_of_a_request_outlasts_a_result() {
    let conversation = Conversation::new().user("find the memo and translate it");
    assert_offered(
        &conversation.succeeded("archive/memo_find", r#"{"id":4}"#),
        "translate_text",
        "kettle_boil",
    );
}

#[test]
fn a_tool_that_needs_an_id_brings_its_supplier() {
    assert_offered(&Conversation::new().user("run the sprinkler"), "list_beds", "kettle_boil");
}

#[test]
fn a_tool_is_likelier_once_its_supplier_has_run() {
    let gate = Gate::new(registry());
    let after = |id| Conversation::new().user("carry out the routine").succeeded(id, "3");
    let sprinkler = |id| chance(&gate, &after(id), "garden/sprinkler_run");
    assert!(sprinkler("garden/list_beds") > sprinkler("garden/compost_order"));
    assert!(sprinkler("garden/compost_order") > sprinkler("kitchen/kettle_boil"));
}

#[test]
fn a_tool_loads_when_its_chance_times_the_miss_cost_exceeds_its_tokens() {
    let (gate, conversation) = (Gate::new(registry()), Conversation::new().user("where is parcel 88?"));
    let tokens = registry().get("courier/parcel_track").unwrap().tokens() as f32;
    let even = tokens / chance(&gate, &conversation, "courier/parcel_track");
    for (cost, reason) in [(even * 1.01, Reason::Relevant), (even * 0.99, Reason::NotWorthItsTokens)] {
        let gate = gate.with_settings(Settings::new().miss_cost(cost)).unwrap();
        let selection = gate.select(&Agent::new(), &conversation).unwrap();
        assert_eq!(selection.decision("courier/parcel_track").unwrap().reason, reason);
    }
}

#[test]
fn a_question_is_found_beside_a_megabyte_of_log() {
    let log = "2026-01-01 12:00:00 WARN 0x3f retry=7\n".repeat(30_000);
    let request = format!("{log}where is parcel 88?");
    let conversation = Conversation::new().user(&log).succeeded("kitchen/kettle_boil", &log).assistant(&log);
    assert_offered(&conversation.user(&request), "parcel_track", "door_unlock");
}

#[test]
fn only_the_end_of_a_long_conversation_counts() {
    let gate = Gate::new(registry());
    let chances = |start: Conversation<'static>| {
        let chatter = (0..20).fold(start, |so_far, _| so_far.user("hm").assistant("Well."));
        gate.select(&Agent::new(), &chatter.user("dim the lights")).unwrap().decisions().collect::<Vec<_>>()
    };
    let long_ago = Conversation::new().user("unlock the door").succeeded("building/door_unlock", "open");
    assert_eq!(chances(long_ago), chances(Conversation::new()));
}

#[test]
fn a_forbidden_tool_takes_no_chance_from_the_others() {
    /// Gives the forbidden tool this score, and the tracking tool a middling one.
    struct Fixed(f32, Vec<f32>);
    impl IntentScorer for Fixed {
        fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
            let score = |tool: &tool_attention::Tool| match tool.id().name() {
                "pickup_book" => self.0,
                "parcel_track" => 0.4,
                _ => 0.1,
            };
            Ok(Box::new(Self(self.0, registry.tools().iter().map(score).collect())))
        }

        fn score(&self, _: &Query<'_>) -> Result<Vec<f32>, Error> {
            Ok(self.1.clone())
        }
    }
    let tracking = |rival, policy| {
        let builder =
            Gate::builder(registry()).scorer(Fixed(rival, Vec::new())).calibration(default_weights());
        chance(
            &builder.policy(policy).build().unwrap(),
            &Conversation::new().user("zzz"),
            "courier/parcel_track",
        )
    };
    let forbidding = || Policy::new().rule(Rule::new("courier/pickup_book").scope("dispatch"));
    assert_eq!(tracking(0.9, forbidding()), tracking(0.0, forbidding()));
    assert!(tracking(0.9, Policy::new()) < tracking(0.0, Policy::new()));
}

#[test]
fn the_order_of_registration_changes_no_probability() {
    let mut reversed = servers();
    reversed.reverse();
    reversed.iter_mut().for_each(|(_, tools)| tools.reverse());
    let decisions = |registry| {
        Gate::new(registry)
            .select(&Agent::new(), &after_an_offer("yes"))
            .unwrap()
            .decisions()
            .collect::<Vec<_>>()
    };
    assert_eq!(decisions(registry_of(reversed)), decisions(registry()));
}

#[test]
fn a_failed_scorer_is_replaced_together_with_its_weights() {
    let never = Calibration::from_json(r#"{"version": 1, "weights": {"pass.base": -20}}"#).unwrap();
    let failing = Gate::builder(registry()).scorer(homemade(true)).calibration(never).build().unwrap();
    let conversation = after_an_offer("yes");
    assert!(failing.select(&Agent::new(), &conversation).unwrap().fallback().is_some());
    assert_eq!(
        chance(&failing, &conversation, "building/thermostat_set"),
        chance(&Gate::new(registry()), &conversation, "building/thermostat_set")
    );
}

#[test]
fn an_explanation_leads_with_a_sentence_and_three_signals_in_plain_words() {
    let explain = |id| Gate::new(registry()).explain(&Agent::new(), &after_an_offer("yes"), id).unwrap();
    let explained = explain("building/thermostat_set");
    let (plain, full) = (explained.to_string(), format!("{explained:#}"));
    let lines: Vec<_> = plain.lines().collect();
    assert!(
        lines[0].starts_with(
            "building/thermostat_set is offered because the conversation is likely to need it ("
        )
    );
    assert_eq!(lines[1], "  For: what the assistant offered to do, and the user's answer");
    assert_eq!(lines.len(), 4, "{plain}");
    assert!(
        explained.signals.iter().all(|(name, _)| full.contains(name) && !plain.contains(&format!(" {name}")))
    );
    assert!(full.starts_with(&plain));
}

#[test]
fn the_explained_signals_add_up_to_the_probability() {
    let explained = Gate::new(registry())
        .explain(&Agent::new(), &after_an_offer("yes"), "building/thermostat_set")
        .unwrap();
    let log_odds: f32 = explained.signals.iter().map(|(_, part)| part).sum();
    assert!((1.0 / (1.0 + (-log_odds).exp()) - explained.decision.probability.unwrap()).abs() < 1e-4);
    assert!(explained.signals[0].0.starts_with("offer."), "{explained}");
}

#[test]
fn a_family_of_signals_can_be_switched_off() {
    let gate = Gate::new(registry());
    let deaf = gate.with_calibration(default_weights().without("offer").unwrap());
    let thermostat = |gate| chance(gate, &after_an_offer("yes"), "building/thermostat_set");
    assert!(thermostat(&deaf) < thermostat(&gate) / 2.0);
    assert_eq!(default_weights().without("off").unwrap_err().kind(), ErrorKind::Configuration);
}

#[test]
fn a_calibration_survives_saving() {
    let saved = default_weights().to_json();
    assert_eq!(Calibration::from_json(&saved).unwrap(), default_weights());
    assert_eq!(
        Calibration::from_json(&format!("\u{feff}{}", saved.replace('\n', "\r\n"))).unwrap(),
        default_weights()
    );
}

#[test]
fn the_built_in_weights_are_as_the_fit_wrote_them() {
    for text in [
        include_str!("../../src/score/weights/tfidf.json"),
        include_str!("../../src/score/weights/embedding.json"),
        include_str!("../../src/score/weights/hybrid.json"),
    ] {
        assert_eq!(Calibration::from_json(text).unwrap().to_json(), text.replace('\r', ""));
        let saved: Value = serde_json::from_str(text).unwrap();
        assert!(saved["weights"]["pass.first"].as_f64().unwrap() > 0.5);
    }
}

#[test]
fn a_first_version_calibration_keeps_its_meaning() {
    let saved = Calibration::from_json(include_str!("../fixtures/calibration-v1.json")).unwrap();
    let gate = Gate::new(registry()).with_calibration(saved);
    // The best fit has the place 1, so its odds are e^(-3 + 3).
    assert_eq!(chance(&gate, &Conversation::new().user("boil the kettle"), "kitchen/kettle_boil"), 0.5);
}

#[test]
fn a_damaged_or_newer_calibration_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "damaged"),
        (r#"{"version": 1}"#, "weights"),
        (r#"{"version": 2, "weights": {}}"#, "upgrade"),
        (r#"{"version": 1, "weights": {"offer.plaice": 1}}"#, "offer.plaice"),
        (r#"{"version": 1, "weights": {"base": 1e30}}"#, "limit"),
    ] {
        let error = Calibration::from_json(text).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
}
