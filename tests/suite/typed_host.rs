//! A framework with message types of its own gets all that one with a provider's JSON does.

use serde_json::json;
use tool_attention::event::PrefixBreak;
use tool_attention::gate::{Policy, Reason};
use tool_attention::wire::{Message, Refusal};
use tool_attention::{Agent, LazyLoader, ToolCall, Verdict};

use crate::host::*;

#[test]
fn it_can_ask_why_a_tool_is_offered() {
    let gate = eager_gate(sample_registry(), Policy::new());
    let history = vec![Message::user("quote shipping prices for a 2 kg package")];
    let why =
        LazyLoader::new(None).explain(&gate, &Agent::new(), &history, "shipping/quote_shipping").unwrap();
    assert!(why.decision.reason == Reason::Signature && !why.terms.is_empty(), "{why}");
}

#[cfg(feature = "embedding")]
#[test]
fn it_can_ask_which_texts_need_vectors() {
    let scorer = tool_attention::score::EmbeddingScorer::without_embedder("m");
    let texts = scorer.tool_texts_to_embed(&sample_registry());
    scorer.add_vectors(texts.iter().map(|text| (text, vec![1.0, 0.0])).collect()).unwrap();
    let gate = tool_attention::Gate::builder(sample_registry()).scorer(scorer).build().unwrap();
    let history = [Message::user("track it")];
    assert_eq!(LazyLoader::new(None).texts_to_embed(&gate, &history[..]).unwrap(), ["track it"]);
}

#[test]
fn the_tools_that_it_names_pass() {
    let (gate, agent) = (lazy_gate(sample_registry(), Policy::new()), Agent::new());
    let mut loader = LazyLoader::builder(None).host_tools(["ask_user"]).build().unwrap().fork_fresh();
    loader.step(&gate, &agent, &[Message::user("hello")]).unwrap();
    let mut check = |name| loader.check(&gate, &agent, &ToolCall::new("c", name, json!({})));
    assert!(matches!(check("ask_user"), Verdict::Pass(_)));
    assert_eq!(refusal(check("ask_owner")), Refusal::Unknown);
}

#[test]
fn an_edited_call_is_noticed() {
    let (gate, mut loader) = (lazy_gate(sample_registry(), Policy::new()), LazyLoader::new(None));
    let breaks = [1, 1, 2].map(|id| {
        let call = ToolCall::new("c", "look", json!({"id": id}));
        let history = [Message::user("hello"), Message::assistant("").call(&call)];
        loader.step(&gate, &Agent::new(), &history).unwrap().report().prefix_break()
    });
    assert_eq!(breaks, [None, None, Some(PrefixBreak::Branch)]);
}

#[test]
fn it_cannot_claim_a_name_of_the_gates() {
    let error = LazyLoader::builder(None).host_tools(["call_tool"]).build().unwrap_err();
    assert!(error.to_string().contains("`call_tool` is both"));
}
