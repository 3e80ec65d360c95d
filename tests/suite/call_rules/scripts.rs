//! Call rules in the sandbox.

use serde_json::json;
use tool_attention::ToolCall;
use tool_attention::gate::{CallRule, Condition};
use tool_attention::loader::Remember;
use tool_attention::script::{Limits, Progress, Script};

use super::host_under;
use crate::host::Host;

#[test]
fn a_script_meets_the_rules_the_hosts_refusal_and_a_remembered_approval() {
    let Host { mut loader, gate, agent, .. } = host_under([
        CallRule::confirm("ask", ["s/act"]),
        CallRule::refuse("budget", ["s/act"]).unless(Condition::total("a").at_most(10)),
    ]);
    let code = "const ends = await Promise.allSettled([1, 2, 3, 4, 5, 6].map(a => s__act({a})));
        return ends.map(end => end.value ?? end.reason.message.match(/frozen|budget/)[0]).join()";
    let mut limits = Limits::default();
    limits.time *= 30;
    let mut script = Script::in_process(&ToolCall::new("s", "run_script", json!({"code": code})), limits);
    let mut asked = Vec::new();
    let reply = loop {
        let (call, is_asked) = match script.advance(&mut loader, &gate, &agent).unwrap() {
            Progress::Run(mut calls) => (calls.remove(0), false),
            Progress::Confirm(call) => (call, true),
            Progress::Done(reply) => break reply,
        };
        let amount = call.arguments()["a"].as_u64().unwrap();
        asked.extend(is_asked.then_some(amount));
        match (amount, is_asked) {
            (1 | 4, _) => script.withdraw(&mut loader, &call, "fraud", "The account is frozen."),
            (_, true) => {
                loader.remember(&gate, &call, &Remember::Tool).and_then(|()| script.approve(call.ticket()))
            }
            (_, false) => script.answer(&call, Ok(amount.into())),
        }
        .unwrap();
    };
    assert_eq!((reply.text(), asked), ("frozen,2,3,frozen,5,budget", vec![1, 2]));
}
