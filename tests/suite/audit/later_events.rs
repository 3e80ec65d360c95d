//! The fields and the type of event that joined version 1 after its first release.

use serde_json::{Value, json};
use tool_attention::audit::Audit;
use tool_attention::event::Event;

use super::shop;

const LOG: &str = include_str!("../../fixtures/events-v1-usage.jsonl");

#[test]
fn every_event_is_read_and_written_back_whole() {
    for line in LOG.lines() {
        let event: Event = serde_json::from_str(line).unwrap();
        assert_eq!(json!(event), serde_json::from_str::<Value>(line).unwrap());
    }
}

#[test]
fn calls_from_a_signature_are_counted_apart_and_a_listed_host_tool_is_no_stray() {
    let (registry, policy) = shop();
    let mut audit = Audit::new(&registry, &policy.host_tool("shell"));
    audit.read("log", LOG.as_bytes()).unwrap();
    let report = audit.report();
    let counts = report.tool("orders/get_order").unwrap().counts;
    assert_eq!((counts.calls, counts.malformed, counts.failed), (3, 1, 2));
    assert_eq!((counts.signature_calls, counts.signature_refused, counts.signature_failed), (2, 1, 1));
    assert!(!report.warnings.concat().contains("host/shell"), "{:?}", report.warnings);
}
