//! Answers go to standard output, and all else to standard error.

use std::fmt::Display;
use std::io;

use mcp_servers::printable;

/// The next line, or `None` once the input ends.
pub fn ask(prompt: impl Display) -> Option<String> {
    eprint!("{}", printable(prompt));
    Some(io::stdin().lines().next()?.ok()?.trim().to_owned())
}

pub fn confirm(question: impl Display) -> bool {
    ask(format_args!("{question} [y/N] "))
        .is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

pub fn say(text: &str) {
    println!("{}", printable(text));
}

pub fn note(text: impl Display) {
    eprintln!("[{}]", printable(text));
}
