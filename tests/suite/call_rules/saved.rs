//! What call rules add to a saved loader.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition};
use tool_attention::{Gate, LazyLoader};

use super::Decided::{Asks, Refuses, Runs};
use super::host_under;
use crate::host::{registry, tool};

/// A fork that inherited a call of 60, then ran one of 10 whose approval is remembered, and has one of 20 waiting.
#[test]
fn totals_approvals_and_reasons_open_from_format_2() {
    let rules = || {
        [
            CallRule::refuse("budget", ["s/act"]).unless(Condition::total("a").at_most(100)),
            CallRule::confirm("ask", ["s/act"])
                .when(Condition::argument("a").at_most(20))
                .remember_values(["a"])
                .message("Sure?"),
        ]
    };
    let (mut fork, mut stranger) = (host_under(rules()), host_under(rules()));
    fork.loader = LazyLoader::from_json(include_str!("../../fixtures/loader-2-call-rules.json")).unwrap();
    fork.calls = 10;
    assert_eq!(fork.loader.pending()[0].reasons()[0].to_string(), "Sure?");

    stranger.loader.absorb(&fork.loader);
    assert_eq!([91, 90].map(|a| stranger.act(json!({"a": a}))), [Refuses, Runs]);
    let as_saved = Gate::new(registry(&[("s", vec![tool("act", "")])]));
    assert_eq!(Value::from(fork.loader.approvals(&as_saved)[0].values().clone()), json!({"a": 10}));
    // The saved definition declares no `a`, which a rule now needs. The new one ends the approval.
    fork.search("select:s/act");
    assert_eq!([31, 10, 30].map(|a| fork.act(json!({"a": a}))), [Refuses, Asks, Runs]);
}
