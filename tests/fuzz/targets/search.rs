//! No query finds the forbidden tool, or puts a frame of its own into the reply.
#![no_main]

use serde_json::json;
use tool_attention::{Agent, LazyLoader, ToolCall, Verdict};
use tool_attention_fuzz::{GATE, Input, SECRET};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let query: String = (0..input.below(12)).map(|_| input.word() + ["", " ", ","][input.below(3)]).collect();
    let call = ToolCall::new("c", "find_tools", json!({"query": query, "max_results": input.value(0)}));
    let Verdict::Reply(reply) = LazyLoader::new(None).check(&GATE, &Agent::new(), &call) else {
        panic!("a search ran something")
    };
    assert!(reply.loaded().iter().all(|tool| tool.server() == "shop"));
    // A reply repeats an unknown name without its invisible characters, and a fuzzer can spell the marker that way.
    let letters = query.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    assert!(!reply.text().contains(SECRET) || letters.contains(SECRET));
    assert!(reply.text().matches('<').count() <= 2);
});
