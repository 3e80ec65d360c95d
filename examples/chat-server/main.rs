//! The loop of a stateless, streaming chat server, with a confirmation. The provider is scripted, so it needs no key or network.

mod glue;
mod host;

use host::{Chat, DIALECT, Host, Input, Result};
use serde_json::json;
use tool_attention::gate::{Policy, Risk, Rule};
use tool_attention::loader::Batches;
use tool_attention::{Agent, Call, Gate, LazyLoader, ToolRegistry};

fn main() -> Result<()> {
    let title = json!({"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]});
    let tools = json!([
        {"name": "list", "description": "List the notes."},
        {"name": "delete", "description": "Delete a note.", "inputSchema": title},
    ]);
    let policy = Policy::new()
        .rule(Rule::new("notes/list").risk(Risk::ReadOnly))
        .rule(Rule::new("notes/delete").risk(Risk::Irreversible));
    let gate =
        Gate::builder(ToolRegistry::builder().server("notes", &tools)?.build()?).policy(policy).build()?;
    let host = Host { gate, agent: Agent::new(), ran: Default::default(), loses_connection: true.into() };
    let chat = Chat { messages: Vec::new(), loader: LazyLoader::new(DIALECT), batches: Batches::new([]) };
    let mut row = serde_json::to_string(&chat)?;

    let error = handle(&host, &mut row, say("Delete the draft, and show what is left.")).err();
    println!("  fails: {}", error.ok_or("a broken stream must fail")?);
    handle(&host, &mut row, say("Try again."))?.ok_or("deleting needs a confirmation")?;
    assert!(host.ran.borrow().is_empty(), "the read waits for the write before it");
    assert_eq!(handle(&host, &mut row, say("Wait, not yet."))?, None);
    assert_eq!(host.ran.take(), ["notes/list"]);

    let call = handle(&host, &mut row, say("Now delete it."))?.ok_or("deleting needs a confirmation")?;
    println!("user approves");
    assert_eq!(handle(&host, &mut row, Input::Approve(call.id().into()))?, None);
    assert!(row.contains("Your notes: plan"));
    println!("user approves again, by a double click");
    assert!(handle(&host, &mut row, Input::Approve(call.id().into())).is_err());
    assert_eq!(host.ran.take(), ["notes/delete", "notes/list"]);

    let lines = include_str!("glue.rs").lines().skip_while(|line| !line.starts_with("pub fn")).count();
    println!("The glue has {lines} lines.");
    assert!(lines <= 30);
    Ok(())
}

/// One HTTP request: loads the chat from its row, serves it, and saves it.
fn handle(host: &Host, row: &mut String, input: Input) -> Result<Option<Call>> {
    let mut chat = serde_json::from_str(row)?;
    let served = glue::serve(host, &mut chat, input);
    *row = serde_json::to_string(&chat)?;
    if let Ok(Some(call)) = &served {
        println!("  asks the user about {} with {}", call.tool(), call.arguments());
    }
    served
}

fn say(text: &str) -> Input {
    println!("user: {text}");
    Input::Say(text.into())
}
