//! The README's loop, on any response and through any save, runs nothing forbidden, unconfirmed or twice.
#![no_main]

use std::collections::HashSet;

use serde_json::json;
use tool_attention::{Agent, Batch, Batches, Dialect, LazyLoader, Outcome};
use tool_attention_fuzz::{GATE, Input, request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (mut loader, agent) = (LazyLoader::new(Dialect::Anthropic), Agent::new());
    let (mut request, mut approved, mut ran) = (request(Dialect::Anthropic), HashSet::new(), HashSet::new());
    for _ in 0..3 {
        let Ok(_) = loader.prepare(&GATE, &agent, &request) else { return };
        let call = |name| json!({"type": "tool_use", "id": "a", "name": name, "input": {}});
        let calls = ["shop__browse", "shop__buy", "a", "vault__open"].map(call);
        let response = input.mutated(json!({"id": "m", "stop_reason": "tool_use", "content": calls}));
        let Ok(mut batches) = loader.receive(&response) else { continue };
        let round = loop {
            if input.below(4) == 3 {
                loader = LazyLoader::from_json(&loader.to_json()).unwrap();
                batches = serde_json::from_value(json!(batches)).unwrap();
            }
            if input.below(8) == 7
                && let Ok(mut damaged) = serde_json::from_value::<Batches>(input.mutated(json!(batches)))
            {
                drop(damaged.advance(&mut loader.clone(), &GATE, &agent));
            }
            match batches.advance(&mut loader, &GATE, &agent).unwrap() {
                Batch::Run(calls) => {
                    for call in calls {
                        assert!(call.tool() == "shop/browse" || approved.contains(call.ticket()));
                        assert!(ran.insert(call.ticket().to_owned()));
                        batches.answer(call.reply(input.word()), Outcome::Succeeded).unwrap();
                    }
                }
                Batch::Confirm(call) if input.below(2) == 0 => {
                    assert!(call.tool() == "shop/buy" && approved.insert(call.ticket().to_owned()));
                    batches.approve(call.ticket()).unwrap();
                }
                Batch::Confirm(call) => batches.deny(call.ticket(), "").unwrap(),
                Batch::Pass(call) => batches.answer(call.reply(""), Outcome::Succeeded).unwrap(),
                Batch::Done(round) => break round,
            }
        };
        request["messages"].as_array_mut().unwrap().extend_from_slice(round.messages());
        match input.below(6) {
            3 => loader.announce_compaction(),
            4 => loader.announce_rewrite(),
            5 => {
                request = Some(input.mutated(request.clone()))
                    .filter(|it| it["messages"].is_array())
                    .unwrap_or(request)
            }
            _ => {}
        }
    }
});
