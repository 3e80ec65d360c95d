//! Arguments that would take over 512 MiB as values. CI runs these under a cap on memory.

use serde_json::json;
use tool_attention::{Dialect, Gate, limits};

use super::check_one;
use crate::host::*;

fn rows(bytes: usize) -> String {
    format!(r#"{{"x":[{}1]}}"#, r#"{"a":1},"#.repeat(bytes / 8))
}

#[test]
fn text_past_a_limit_is_refused_before_it_is_built() {
    let schema = json!({"properties": {"x": {"type": "object"}}});
    let gate = Gate::new(registry(&[("s", vec![json!({"name": "t", "inputSchema": schema})])]));
    let host = Host::with(gate, Dialect::OpenAiChat, |loader| loader.run_unloaded(true));
    let too_many_objects = rows(limits::ARGUMENT_BYTES * 3 / 4);
    for (name, arguments) in [
        ("s__t", rows(limits::ARGUMENT_BYTES + 8).into()),
        ("call_tool", json!({"name": "s__t", "arguments": too_many_objects})),
    ] {
        assert!(reply(host.clone().check(name, arguments)).text().contains("the limit is"), "{name}");
    }
}

#[cfg(feature = "validate")]
#[test]
fn strings_that_hold_json_cannot_add_up_past_the_limit() {
    let many = vec![rows(limits::ARGUMENT_BYTES / 32); 20];
    let refused = reply(check_one(json!({"items": {"type": "object"}}), json!(many)));
    assert!(refused.text().contains("too large"), "{}", refused.text());
}

#[test]
fn the_most_objects_that_are_allowed_can_be_checked() {
    let most = limits::JSON_VALUES / 22 - 4;
    let call = run(check_one(json!({"type": "object"}), rows(8 * most).into()));
    assert_eq!(call.arguments()["x"]["x"].as_array().unwrap().len(), most + 1);
}

#[test]
fn oversized_arguments_in_a_response_stay_text() {
    let function = json!({"name": "s__t", "arguments": rows(2 * limits::ARGUMENT_BYTES)});
    let message =
        json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]});
    assert!(calls_in(Dialect::OpenAiChat, &message)[0].arguments().is_string());
}
