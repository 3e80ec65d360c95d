//! No call runs the forbidden tool, or the irreversible one without confirmation.
#![no_main]

use serde_json::json;
use tool_attention::{Agent, Outcome, ToolCall, Verdict};
use tool_attention_fuzz::{GATE, Input, SECRET};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (dialect, loader, request) = input.mode();
    let (mut loader, agent) = (loader.run_unloaded(input.below(2) == 0).build().unwrap(), Agent::new());
    loader.prepare(&GATE, &agent, &request).unwrap();
    for _ in 0..4 {
        let (id, name) = (input.word(), input.word());
        let arguments = input.mutated(json!({"a": "3", "b": [{"a": 1}]}));
        let call = match input.below(3) {
            0 => ToolCall::new(id, "call_tool", input.mutated(json!({"name": name, "arguments": arguments}))),
            1 => ToolCall::new(id, name, arguments.to_string().into()),
            _ => ToolCall::new(id, name, arguments),
        };
        match loader.check(&GATE, &agent, &call) {
            Verdict::Run(call) => assert_eq!(call.tool(), "shop/browse"),
            Verdict::Confirm(call) => {
                assert_eq!(loader.approve(&GATE, &agent, &call).unwrap().unwrap().tool(), "shop/buy");
                loader.record_call(&call, Outcome::Succeeded).unwrap();
            }
            Verdict::Reply(reply) => {
                assert!(!reply.text().contains(SECRET) || format!("{call:?}").contains(SECRET));
                assert_eq!(dialect.replies(&[reply]).len(), 1);
            }
            Verdict::Pass(call) => assert_eq!(call.name(), "a"),
        }
    }
});
