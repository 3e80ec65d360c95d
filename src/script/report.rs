//! What the model is told when its script ends.

use std::collections::BTreeMap;

use super::Limits;
use super::sandbox::Fault;
use crate::event::Outcome;
use crate::loader::Call;
use crate::stub::typescript;
use crate::{json, text};

/// How many calls with effects a failure lists one by one. Earlier ones, and reads, are counted.
const LISTED_CALLS: usize = 50;
const ARGUMENT_BYTES: usize = 200;

/// A call that the host has run.
#[derive(Debug)]
pub(super) struct Ran {
    name: String,
    /// Kept only for calls with effects, which the model must not repeat by mistake.
    arguments: Option<String>,
    outcome: Outcome,
}

impl Ran {
    pub fn new(call: &Call, outcome: Outcome) -> Self {
        let arguments = || text::excerpt(&json::canonical(call.arguments()), ARGUMENT_BYTES).into_owned();
        let name = typescript::identifier(&call.tool().wire_name());
        Self { name, arguments: (!call.is_parallel_safe()).then(arguments), outcome }
    }
}

pub(super) fn success(mut output: String, code: &str, ran: &[Ran]) -> String {
    if output.pop().is_some() {
        return output;
    }
    // After `//`, a literal backslash-n parses, and turns the rest of the script into a comment.
    let is_one_line = code.contains("\\n") && code.contains("//") && !code.trim().contains('\n');
    let hint = if is_one_line {
        " Its line breaks are a literal \\n, so a // comment hides all that follows it."
    } else {
        ""
    };
    format!("The script printed and returned nothing.{hint}\n{}", calls(ran))
}

pub(super) fn failure(output: &str, fault: &Fault, limits: &Limits, ran: &[Ran]) -> String {
    let cause = match fault {
        Fault::Time => format!("it passed the time limit of {:?}.", limits.time),
        Fault::Memory => format!("it passed the memory limit of {} bytes.", limits.memory_bytes),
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
    format!("{output}The script failed: {cause}\n{}", calls(ran))
}

fn calls(ran: &[Ran]) -> String {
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
