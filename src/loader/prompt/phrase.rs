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
    /// Opens each entry, where there are signatures.
    Automatic,
    /// Answers a query that is written as a call, such as `name(arguments)`.
    NotCalled,
}

impl Phrase {
    pub(super) fn default_text(self) -> &'static str {
        match self {
            Self::SearchDescription => {
                "Loads tools so that you can call them. Set query to `select:server/name,server/name` for tools that \
                 you know by name, or to keywords or a sentence to search; `+word` requires a word. Load all that a task needs at once."
            }
            Self::CallDescription => {
                "Calls a tool whose definition has appeared in this conversation inside <tool-update>. \
                 Give its exact name, and arguments that fit its parameters."
            }
            Self::ScriptDescription => {
                "Runs a {language} program in which the loaded tools are functions, as their stubs show. Only what it \
                 prints or returns comes back to you. Use it for long chains of calls or many calls at once; otherwise call tools directly."
            }
            Self::IndexHeading => "These tools exist, by server, but cannot be called until they are loaded:",
            Self::ProxyHeading => "These tools are loaded. Call them through {call}:",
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
            Self::Added => "New tools, to load with {search} before use:",
            Self::Suggested => "Load these with {search}, since you are likely to need them:",
            Self::Changed => "Changed, so their earlier definitions no longer hold:",
            Self::Removed => "No longer available:",
            Self::Unavailable => "Temporarily unavailable:",
            Self::Returned => "Available again:",
            Self::SignatureIndexHeading => {
                "Tools to call through {call}, straight from these signatures. If a signature does not tell you what a tool \
                 does or how to write a value, load its definition with {search}; never guess a key. Tools after `Load first:` \
                 must be loaded before you call them."
            }
            Self::SignatureHeading => "Signatures, to call through {call}:",
            Self::Automatic => "This note is automatic, and may be beside the point.",
            Self::NotCalled => {
                "The tool did not run, since {search} only loads tools. Call the tool to run it."
            }
        }
    }

    /// The text where there are signatures, if it is another.
    pub(super) fn text_with_signatures(self) -> Option<&'static str> {
        Some(match self {
            Self::SearchDescription => {
                "Loads the full definitions of tools, by name or by a search. Use it for a tool that you must load first, that \
                 has no signature yet, or whose signature does not tell you enough. Load all that a task needs at once. \
                 Example: {\"query\": \"select:demo__greet\"}"
            }
            Self::CallDescription => {
                "Calls a tool whose signature or definition you have seen. In both, `?` means optional, a parameter without \
                 a type is a string, `|` separates choices, `=` gives the default, `…` marks something left out, `*` allows \
                 other keys and `only` forbids them. Example, for `demo__greet(who, times?:int)`: \
                 {\"name\": \"demo__greet\", \"arguments\": {\"who\": \"Ann\"}}"
            }
            Self::IndexHeading => {
                "These tools exist. Load one with {search} before you call it, unless you have seen its signature:"
            }
            Self::ProxyHeading => "Definitions, now loaded, to call through {call}:",
            Self::ScriptDescription => {
                "Runs a {language} program in which each tool whose signature or stub you have seen is a function. Only what it \
                 prints or returns comes back to you. Use it for long chains of calls or many calls at once; otherwise call tools directly."
            }
            Self::Added => {
                "New tools. Load one with {search} before you call it, unless its signature is here:"
            }
            Self::NotCalled => {
                "The tool did not run, since {search} only loads tools. To run it, use {call}."
            }
            _ => return None,
        })
    }
}
