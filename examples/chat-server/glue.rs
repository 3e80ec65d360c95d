//! All that joins the host to the gate.

use serde_json::from_value;
use tool_attention::loader::{Batch, Batches};
use tool_attention::wire::Accumulator;
use tool_attention::{Call, Outcome};

use crate::host::{Chat, DIALECT, Host, Input, Message, Result};

/// Serves one HTTP request, until the model has answered or the call that it returns needs a confirmation.
/// The caller saves `chat` afterwards, also after an error, since tools may have run.
pub fn serve(host: &Host, chat: &mut Chat, input: Input) -> Result<Option<Call>> {
    match (input, chat.loader.pending().first()) {
        (Input::Approve(id), _) => chat.batches.approve(&id)?,
        (Input::Say(text), Some(call)) => {
            chat.batches.deny(call.ticket(), &format!("The user said: {text}"))?
        }
        (Input::Say(text), None) => chat.messages.push(Message::User { content: text.into() }),
    }
    loop {
        match chat.batches.advance(&mut chat.loader, &host.gate, &host.agent)? {
            Batch::Run(calls) => calls.iter().try_for_each(|call| {
                let (reply, outcome) = call.mcp_reply(&host.run(call))?;
                chat.batches.answer(reply.capped(20_000, |whole| host.keep(whole)), outcome)
            })?,
            Batch::Confirm(call) => return Ok(Some(call)),
            Batch::Pass(call) => chat.batches.answer(call.fail("No such tool."), Outcome::Failed)?,
            Batch::Done(_) if chat.messages.last().is_some_and(Message::is_answer) => return Ok(None),
            Batch::Done(replies) => {
                chat.messages.extend(from_value::<Vec<Message>>(DIALECT.replies(&replies).into())?);
                chat.batches = Batches::new([]);
                let prepared = chat.loader.prepare(&host.gate, &host.agent, &host.request(&chat.messages))?;
                let mut stream = Accumulator::new(DIALECT);
                host.post(prepared.body()).try_for_each(|event| stream.push(&event).map(Host::show))?;
                let response = stream.finish()?;
                host.note(DIALECT.stop(&response), DIALECT.usage(&response));
                chat.batches = Batches::new(DIALECT.tool_calls(&response)?);
                chat.messages.push(from_value(response["choices"][0]["message"].clone())?);
            }
        }
    }
}
