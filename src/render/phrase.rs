//! The texts that the model reads, unless the host replaces them.

use serde::{Deserialize, Serialize};

/// A text that the model reads, to replace with [`LoaderBuilder::phrase`](crate::loader::LoaderBuilder::phrase).
/// In any of them, `{search}` and `{call}` stand for the names of the two tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phrase {
    /// The description of `find_tools`.
    SearchDescription,
    /// The description of `call_tool`.
    CallDescription,
    /// The description of `run_script`.
    ScriptDescription,
    /// Stands above the index.
    IndexHeading,
    /// Stands above definitions that are called through `call_tool`.
    ProxyHeading,
    /// Stands above definitions that are called by their own names.
    DirectHeading,
    /// Stands above stubs.
    StubHeading,
    /// Precedes the tools that a search loaded.
    Loaded,
    /// Precedes the tools that a search found loaded already.
    AlreadyAvailable,
    /// Precedes the host's own tools that a search named.
    HostTools,
    /// Precedes a tool and the precondition that it waits for.
    Waiting,
    /// Precedes a name that no tool has.
    Unknown,
    /// Precedes names that are close to an unknown one.
    Similar,
    /// Precedes a name that several tools have.
    Ambiguous,
    /// Precedes the tools that a limit kept from loading.
    OverLimit,
    /// Precedes the matches past `max_results`. `{shown}` and `{total}` stand for the counts.
    MoreMatches,
    /// Precedes the list of servers when a search finds nothing.
    NoMatch,
    /// Precedes tools that joined the catalogue.
    Added,
    /// Precedes tools that the model should load, where only a search can reveal them.
    Suggested,
    /// Precedes loaded tools whose definitions changed.
    Changed,
    /// Precedes tools that left the catalogue.
    Removed,
    /// Precedes tools or servers that are down.
    Unavailable,
    /// Precedes servers that are back.
    Returned,
    /// Precedes the closest tools when a search finds none that fits well.
    WeakMatches,
    /// Precedes a query whose typos were corrected.
    Corrected,
    /// Stands above an index that has signatures.
    SignatureIndexHeading,
    /// Stands above signatures that are loaded ahead.
    SignatureHeading,
    /// Opens each entry.
    Automatic,
    /// Answers a query that is written as a call, such as `name(arguments)`.
    NotCalled,
    /// Explains the notation of the lines below it. `{marks}` stands for the meanings of the marks that they use.
    Legend,
}

impl Phrase {
    pub(crate) fn default_text(self) -> &'static str {
        match self {
            Self::SearchDescription => {
                "Loads the definitions of tools, by name or by a search. Load all that a task needs at once."
            }
            Self::CallDescription => "Calls a tool whose parameters you have been shown.",
            Self::ScriptDescription => {
                "Runs a {language} program in which each tool whose signature or stub you have seen is a function. Only what it \
                 prints or returns comes back to you. Use it for long chains of calls or many calls at once; otherwise call tools directly."
            }
            Self::IndexHeading => {
                "These tools exist. Load one with {search} before you call it, unless you have been shown its parameters:"
            }
            Self::ProxyHeading => "Definitions, now loaded, to call through {call}:",
            Self::DirectHeading => "The current definitions of these tools:",
            Self::StubHeading => "In run_script these tools are functions, as the stubs below show.",
            Self::Loaded => "Loaded:",
            Self::AlreadyAvailable => "Already available:",
            Self::HostTools => "You have these already, so call them directly:",
            Self::Waiting => "Not loaded, waiting on a precondition:",
            Self::Unknown => "Unknown tool:",
            Self::Similar => "Other tools with similar names:",
            Self::Ambiguous => "Ambiguous, so select one by its full name:",
            Self::OverLimit => "Not loaded, since a limit is reached:",
            Self::MoreMatches => {
                "That is {shown} of {total} matches. Raise max_results, or use select: on others:"
            }
            Self::NoMatch => {
                "No tool matches. Try other words, or `+server` to list the tools of one of these:"
            }
            Self::WeakMatches => {
                "No tool fits well, so none was loaded. Try other words, or use select: if one of the closest will do:"
            }
            Self::Corrected => "Searched for:",
            Self::Added => {
                "New tools. Load one with {search} before you call it, unless its parameters are shown here:"
            }
            Self::Suggested => "Load these with {search}, since you are likely to need them:",
            Self::Changed => "Changed, so their earlier definitions no longer hold:",
            Self::Removed => "No longer available:",
            Self::Unavailable => "Temporarily unavailable:",
            Self::Returned => "Available again:",
            Self::SignatureIndexHeading => {
                "Tools to call through {call}, straight from these signatures. If a signature does not tell you what a tool \
                 does or how to write a value, load its definition with {search}. Never guess a key."
            }
            Self::SignatureHeading => "Signatures, to call through {call}:",
            Self::Automatic => "This note is automatic, and may be beside the point.",
            Self::NotCalled => {
                "The tool did not run, since {search} only loads tools. Call the tool to run it."
            }
            Self::Legend => "Notation: {marks}.",
        }
    }
}
