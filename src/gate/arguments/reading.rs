//! Whether a tool only reads. A repair that guesses wrong then costs one more call, and changes nothing.

use crate::gate::Risk;
use crate::registry::Tool;
use crate::text::verbs::Action;
use crate::text::words::{self, Kind};

/// Fewer than the verbs that scoring takes for reads, since `query`, `resolve` and `return` often write.
const READING_VERBS: [&str; 10] =
    ["describe", "fetch", "find", "get", "list", "lookup", "read", "retrieve", "search", "show"];

/// Whether the policy's risk says so or, where that is unknown, what the server [claims](claims_to_read).
/// A server gains nothing by a false claim, since only its own tool gets the arguments.
pub(super) fn only_reads(risk: Risk, is_claimed: bool) -> bool {
    risk == Risk::ReadOnly || (risk == Risk::Unknown && is_claimed)
}

/// Whether the tool's annotations or, without any, its name say that it only reads.
pub(super) fn claims_to_read(tool: &Tool) -> bool {
    let words_of =
        |name| words::filter_map(name, |word, kind| (kind != Kind::Joined).then(|| word.to_owned()));
    let hints = tool.hints();
    hints.read_only.unwrap_or_else(|| {
        let (server, name) = (words_of(tool.id().server()), words_of(tool.id().name()));
        let verb = name.iter().find(|word| !server.contains(word));
        let adds_a_change = |word: &String| {
            use Action::{Create, Delete, Update, Write};
            ["and", "or", "replace"].contains(&word.as_str())
                || matches!(Action::of_name(&words::stem(word)), Some(Create | Update | Delete | Write))
        };
        hints.destructive != Some(true)
            && verb.is_some_and(|verb| READING_VERBS.contains(&verb.as_str()))
            && !name.iter().any(adds_a_change)
    })
}
