//! The loop of a stateless, streaming chat server, with a confirmation. The provider is scripted, so it needs no key or network.

mod glue;
mod host;

use host::{Chat, DIALECT, Database, Host, Input, Result};
use serde_json::json;
use tool_attention::gate::{Policy, Risk, Rule};
use tool_attention::{Agent, Batches, Call, Gate, LazyLoader, ToolRegistry};

fn main() -> Result<()> {
    let host = start()?;
    host.loses_connection.set(true);
    let error = handle(&host, say("Delete the draft, and show what is left.")).err();
    println!("  fails: {}", error.ok_or("a broken stream must fail")?);
    handle(&host, say("Try again."))?.ok_or("deleting needs a confirmation")?;
    assert!(host.ran.borrow().is_empty(), "the read waits for the write before it");
    assert_eq!(handle(&host, say("Wait, not yet."))?, None);
    assert_eq!(host.ran.take(), ["notes/list"]);

    let call = handle(&host, say("Now delete it."))?.ok_or("deleting needs a confirmation")?;
    println!("user approves");
    assert_eq!(handle(&host, Input::Approve(call.ticket().into()))?, None);
    println!("user approves again, by a double click");
    assert!(handle(&host, Input::Approve(call.ticket().into())).is_err());
    assert_eq!(host.ran.take(), ["notes/delete", "notes/list"]);
    Ok(())
}

fn start() -> Result<Host> {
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
    let chat = Chat { messages: Vec::new(), loader: LazyLoader::new(DIALECT), batches: Batches::new([]) };
    let database = Database::new(&chat)?;
    Ok(Host { gate, agent: Agent::new(), database, ran: Default::default(), loses_connection: false.into() })
}

/// One HTTP request.
fn handle(host: &Host, input: Input) -> Result<Option<Call>> {
    let asked = glue::serve(host, host.database.load()?, input)?;
    asked.iter().for_each(|call| println!("  asks the user about {} with {}", call.tool(), call.arguments()));
    Ok(asked)
}

fn say(text: &str) -> Input {
    println!("user: {text}");
    Input::Say(text.into())
}

#[test]
fn two_replicas_that_get_one_approval_run_the_call_once() -> Result<()> {
    let host = start()?;
    let call = handle(&host, say("Delete the draft."))?.ok_or("deleting needs a confirmation")?;
    let loaded = [host.database.load()?, host.database.load()?];
    let [first, second] = loaded.map(|chat| glue::serve(&host, chat, Input::Approve(call.ticket().into())));
    assert_eq!(first?, None);
    assert_eq!(second.unwrap_err().to_string(), "another replica has changed this chat");
    assert_eq!(host.ran.take(), ["notes/delete", "notes/list"]);
    assert!(serde_json::to_string(&host.database.load()?.messages)?.contains("Your notes: plan"));
    Ok(())
}
