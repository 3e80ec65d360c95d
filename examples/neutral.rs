//! The gate in a framework with message types of its own. No provider's JSON is read or written.

use tool_attention::score::Conversation;
use tool_attention::wire::Message;
use tool_attention::{Agent, Error, Gate, LazyLoader, ToolRegistry};

fn main() -> Result<(), Error> {
    let gate = Gate::new(ToolRegistry::builder().catalogue_json(include_str!("data/tools.json"))?.build()?);
    let agent = Agent::new();
    let question = "How many blue mugs are in stock?";

    println!("Gate::select keeps no state. Text goes in, and tools come out with reasons:");
    let selection = gate.select(&agent, &Conversation::new().user(question))?;
    for decision in selection.decisions().filter(|decision| decision.reason.is_offered()) {
        println!("  {decision}");
    }

    println!("\nLazyLoader::step adds to a conversation, and never changes what it added before:");
    let mut loader = LazyLoader::new(None);
    let mut history = vec![Message::system("You help to run a web shop.")];
    for (asked, answered) in [(question, "Seven."), ("Schedule a meeting about it.", "Done.")] {
        history.push(Message::user(asked));
        let step = loader.step(&gate, &agent, &history)?;
        println!(
            "  {asked}\n    declare {:?}",
            step.tools().iter().map(|tool| tool.name()).collect::<Vec<_>>()
        );
        for (position, text) in step.additions() {
            println!("    insert {} bytes as a user message after message {position}", text.len());
        }
        history.push(Message::assistant(answered));
    }
    Ok(())
}
