//! All that joins the host to the gate.

use serde_json::from_value;
use tool_attention::wire::Accumulator;
use tool_attention::{Batch, Batches, Call, Outcome};

use crate::host::{Chat, DIALECT, Host, Input, Message, Result};

/// Serves one HTTP request, until the model has answered or the call that it returns needs a confirmation.
pub fn serve(host: &Host, mut chat: Chat, input: Input) -> Result<Option<Call>> {
    let mut revision = chat.loader.revision();
    match (input, chat.loader.pending().first()) {
        (Input::Approve(ticket), _) => chat.batches.approve(&ticket)?,
        (Input::Say(text), Some(call)) => {
            chat.batches.deny(call.ticket(), &format!("The user said: {text}"))?
        }
        (Input::Say(text), None) => chat.messages.push(Message::User { content: text.into() }),
    }
    loop {
        let batch = chat.batches.advance(&mut chat.loader, &host.gate, &host.agent)?;
        if let Batch::Done(round) = &batch {
            chat.messages.extend(from_value::<Vec<Message>>(round.messages().into())?);
            chat.batches = Batches::new([]);
        }
        // Of two replicas that loaded the same row, one fails here, before it has run anything.
        revision = host.database.swap(revision, &chat)?;
        match batch {
            Batch::Run(calls) => calls.iter().try_for_each(|call| {
                let unknown = |error| (call.fail(format!("{error}")), Outcome::Unknown);
                let (reply, outcome) = call.mcp_reply(&host.run(call)).unwrap_or_else(unknown);
                chat.batches.answer(reply, outcome)
            })?,
            Batch::Confirm(call) => return Ok(Some(call)),
            Batch::Pass(call) => chat.batches.answer(call.fail("No such tool."), Outcome::Failed)?,
            Batch::Done(round) if round.is_final() => return Ok(None),
            Batch::Done(_) => {
                let prepared = chat.loader.prepare(&host.gate, &host.agent, &host.request(&chat.messages))?;
                let mut stream = Accumulator::new(DIALECT);
                host.post(prepared.body()).try_for_each(|event| stream.push(&event).map(Host::show))?;
                chat.batches = chat.loader.receive(&stream.finish()?)?;
            }
        }
    }
}
