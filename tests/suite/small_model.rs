//! One switch fits the tools into a small context, in a form that local servers keep.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, LazyLoader};

use crate::host::*;

fn small(gate: Gate, context_tokens: usize) -> Host {
    Host::with(gate, Dialect::OpenAiChat, |loader| loader.small_model(context_tokens))
}

#[test]
fn every_tool_can_be_reached_and_the_tools_stay_within_their_share() {
    let policy = Policy::new().rule(Rule::new("shipping/track_parcel").pin());
    let mut host = small(Gate::builder(sample_registry()).policy(policy).build().unwrap(), 4_096);
    let index = host.say("Hello").body()["tools"][0]["function"]["description"].to_string();
    assert!(index.len() / 4 < 410 + 60, "{index}");
    let tools = host.gate.registry().tools().to_vec();
    for tool in &tools {
        host.search(&format!("select:{}", tool.wire_name()));
        host.restart();
        let prepared = host.prepare();
        let names = resident(prepared.body());
        assert!(names.contains(&tool.wire_name()) && names.contains(&"shipping__track_parcel"), "{names:?}");
        let declared = tools.iter().filter(|tool| names.contains(&tool.wire_name()));
        assert!(declared.map(|tool| tool.tokens()).sum::<usize>() <= 4_096 / 5, "{names:?}");
    }
    let evicted = tools[0].wire_name();
    let (verdict, next) = host.call(evicted, json!({}));
    assert_eq!(refusal(verdict), Refusal::NotLoaded);
    assert!(resident(next.body()).contains(&evicted));
}

#[test]
fn one_search_loads_no_more_than_the_share() {
    let mut host = small(Gate::new(sample_registry()), 2_048);
    host.say("Hello");
    let found = host.search_for("+billing", 20);
    let tokens = found.loaded().iter().map(|id| host.gate.registry().get(id).unwrap().tokens());
    assert!((1..=409).contains(&tokens.sum::<usize>()));
    assert!(found.text().contains("a limit is reached"), "{}", found.text());
}

#[test]
fn a_schema_keeps_its_meaning_in_the_keywords_that_local_servers_keep() {
    let node =
        json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}, "required": ["next"]});
    let schema = json!({"type": "object", "additionalProperties": false, "$defs": {"Node": node}, "properties": {
        "code": {"type": "string", "description": "The code.", "pattern": "\\d+", "maxLength": 65_536},
        "mode": {"oneOf": [{"const": "fast"}, {"type": "integer", "minimum": 1}]},
        "list": {"allOf": [{"$ref": "#/$defs/Node"}]},
    }});
    let gate = Gate::new(registry(&[("s", vec![json!({"name": "put", "inputSchema": schema})])]));
    let prepared = small(gate, 8_192).say("Hello");
    let expected: Value = json!({"type": "object", "properties": {
        "code": {"type": "string", "description": r#"The code. (maxLength=65536, pattern="\\d+")"#},
        "mode": {"anyOf": [{"enum": ["fast"]}, {"type": "integer", "description": "(minimum=1)"}]},
        "list": {"type": "object", "required": ["next"], "properties": {
            "next": {"description": "Has the shape of #/$defs/Node."},
        }},
    }});
    assert_eq!(declared(prepared.body())[0]["parameters"], expected);
}

#[test]
fn a_context_with_no_room_is_an_error() {
    let error = LazyLoader::builder(None).small_model(1_000).build().unwrap_err();
    assert!(error.to_string().contains("1000 tokens is too small"), "{error}");
}
