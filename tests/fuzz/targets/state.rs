//! Any saved loader is refused, or works without a panic and still cannot run the forbidden tool.
#![no_main]

use serde_json::json;
use tool_attention::{Agent, LazyLoader, Outcome, ToolCall, Verdict};
use tool_attention_fuzz::{GATE, Input};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (_, loader, request) = input.mode();
    let (mut loader, agent) = (loader.build().unwrap(), Agent::new());
    loader.prepare(&GATE, &agent, &request).unwrap();
    let calls = ["find_tools", "shop__buy", "shop__browse", "vault__open"]
        .map(|name| ToolCall::new(name, name, json!({"query": "things"})));
    calls.iter().for_each(|call| drop(loader.check(&GATE, &agent, call)));

    let Ok(mut loader) = LazyLoader::from_json(&input.mutated(json!(loader)).to_string()) else { return };
    for call in loader.pending() {
        assert!(
            !matches!(loader.approve(&GATE, &agent, &call), Ok(Ok(call)) if call.tool().server() == "vault")
        );
    }
    loader.unfinished().iter().for_each(|call| drop(loader.record_call(call, Outcome::Succeeded)));
    drop(loader.prepare(&GATE, &agent, &input.mutated(request)));
    for call in &calls {
        assert!(
            !matches!(loader.check(&GATE, &agent, call), Verdict::Run(call) if call.tool().server() == "vault")
        );
    }
});
