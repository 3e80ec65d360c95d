//! What the model is told when its script ends.

use std::collections::BTreeMap;

use super::turn::Fault;
use super::{Limits, source};
use crate::event::Outcome;
use crate::loader::Call;
use crate::registry::ToolId;
use crate::stub::typescript;
use crate::text;
use crate::wire::Reply;

/// How many calls with effects a failure lists one by one. Earlier ones, and reads, are counted.
const LISTED_CALLS: usize = 50;
const ARGUMENT_BYTES: usize = 200;
const REFUSAL_BYTES: usize = 1_000;

/// A call that the host has run.
#[derive(Debug)]
struct Ran {
    name: String,
    /// Kept only for calls with effects, which the model must not repeat by mistake.
    arguments: Option<String>,
    outcome: Outcome,
}

/// What became of a script's calls.
#[derive(Debug, Default)]
pub(super) struct CallLog {
    ran: Vec<Ran>,
    pub had_effects: bool,
    /// Refusals that carry a stub. The model must see them even if the script catches them.
    pub stubs: BTreeMap<Vec<ToolId>, String>,
    refused: usize,
    first_refusal: Option<String>,
}

impl CallLog {
    pub fn note_run(&mut self, call: &Call, outcome: Outcome) {
        let arguments = || text::excerpt(&call.arguments().to_string(), ARGUMENT_BYTES).into_owned();
        let name = typescript::identifier(&call.tool().wire_name());
        self.ran.push(Ran { name, arguments: (!call.is_parallel_safe()).then(arguments), outcome });
        self.had_effects |= !call.is_parallel_safe();
    }

    /// Returns the message of the script's exception.
    pub fn note_refusal(&mut self, reply: &Reply) -> String {
        let mut cause = reply.text.clone();
        if !reply.loaded.is_empty() {
            self.stubs.entry(reply.loaded.clone()).or_insert(cause);
            let name = typescript::identifier(&reply.address.name);
            cause = format!("{name} did not run. Read its stub, which follows this output.");
        }
        self.refused += 1;
        self.first_refusal.get_or_insert_with(|| text::excerpt(&cause, REFUSAL_BYTES).into_owned());
        cause
    }

    /// A line on the calls that were refused, for an ending that would not otherwise show them.
    fn refusals(&self) -> String {
        let line = |first| format!("\nRefused calls: {}. The first was told: {first}", self.refused);
        self.first_refusal.as_ref().map(line).unwrap_or_default()
    }
}

/// The reply to a script that ran to its end. It is an error if the script can only have been a mistake.
pub(super) fn completion(mut output: String, code: &str, calls: &CallLog) -> Result<String, String> {
    if output.pop().is_some() {
        return Ok(output);
    }
    let is_hidden = source::is_hidden_by_comment(code);
    let hint = if is_hidden {
        " Its line breaks are a literal \\n, so a // comment hides all that follows it."
    } else {
        ""
    };
    let text =
        format!("The script printed and returned nothing.{hint}{}\n{}", calls.refusals(), list(&calls.ran));
    if is_hidden || calls.ran.is_empty() { Err(text) } else { Ok(text) }
}

pub(super) fn failure(output: &str, fault: &Fault, limits: &Limits, calls: &CallLog) -> String {
    let cause = match fault {
        Fault::Time => format!("it passed the time limit of {:?}.{}", limits.time, calls.refusals()),
        Fault::Memory => format!("it passed the memory limit of {} bytes.", limits.memory_bytes),
        Fault::Results => format!(
            "it passed the memory limit of {} bytes with the results of its calls. Start fewer calls at once.",
            limits.memory_bytes
        ),
        Fault::Crash => "its engine crashed. Very deep nesting or a lack of memory can cause that.".into(),
        Fault::Stack => {
            format!("it passed the stack limit of {} bytes. Recurse less deeply.", limits.stack_bytes)
        }
        Fault::Calls => format!("it passed the limit of {} tool calls.", limits.calls),
        Fault::Output => {
            format!("it passed the output limit of {} bytes. Print only what you need.", limits.output_bytes)
        }
        Fault::Other(words) if words.starts_with("ReferenceError") => format!(
            "{words}\nTools are global functions with their full names. There are no modules, files, network or timers."
        ),
        Fault::Other(words) => words.clone(),
    };
    format!("{output}The script failed: {cause}\n{}", list(&calls.ran))
}

fn list(ran: &[Ran]) -> String {
    if ran.is_empty() {
        return "No tool call ran.".into();
    }
    let mut listed = Vec::new();
    let mut counted = BTreeMap::new();
    for call in ran.iter().rev() {
        match &call.arguments {
            Some(arguments) if listed.len() < LISTED_CALLS => {
                listed.push(format!("\n- {}({arguments}) {}", call.name, call.outcome.in_words()));
            }
            _ => *counted.entry((&call.name, call.outcome.in_words())).or_insert(0_usize) += 1,
        }
    }
    let counted =
        counted.into_iter().map(|((name, outcome), count)| format!("\n- {name} {outcome} ({count}×)"));
    let lines: String = counted.chain(listed.into_iter().rev()).collect();
    format!("These calls ran, and no others:{lines}")
}
