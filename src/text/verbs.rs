//! The English verbs that name what a tool does. Links, prediction and the lint all read this one table.

use super::words;

/// How much of a description may hold the verb that says what the tool does.
const OPENING_BYTES: usize = 600;
const OPENING_CLAUSES: usize = 4;

/// What a verb does to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Get,
    List,
    Search,
    Create,
    Update,
    Delete,
    /// Any change. The description says which.
    Write,
    Send,
    Run,
    Calculate,
    /// Begins a session or a job.
    Start,
}

/// Where a verb can be trusted to mean its action. Each sense also covers the uses of the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sense {
    /// Tool authors use these verbs interchangeably, so two tools that differ only in them are duplicates.
    Exact,
    /// In a tool's name the verb means roughly this action, as `cancel` deletes.
    Loose,
    /// People use the verb for this action, though tool authors seldom do.
    Spoken,
}

impl Action {
    /// The action of a stem in a tool's name.
    pub fn of_name(stem: &str) -> Option<Self> {
        meaning(stem).filter(|&(_, sense)| sense <= Sense::Loose).map(|(action, _)| action)
    }

    /// The action of a stem in a request.
    pub fn of_request(stem: &str) -> Option<Self> {
        match stem {
            // A person opens and closes a ticket, where a tool opens and closes a session.
            "open" => Some(Self::Create),
            "close" => Some(Self::Update),
            _ => meaning(stem).map(|(action, _)| action),
        }
    }

    /// Whether the action leaves things as they are.
    pub fn reads(self) -> bool {
        matches!(self, Self::Search | Self::List | Self::Get)
    }
}

/// The action that a [stem](super::words::stem) names, and how exactly.
#[rustfmt::skip]
pub(crate) fn meaning(stem: &str) -> Option<(Action, Sense)> {
    use Action::{Calculate, Create, Delete, Get, List, Run, Search, Send, Start, Update, Write};
    use Sense::{Exact, Loose, Spoken};
    Some(match stem {
        "get" | "fetch" | "retriev" | "read" | "show" | "view" | "obtain" | "return" => (Get, Exact),
        "describ" => (Get, Loose),
        "see" | "check" | "display" | "inspect" => (Get, Spoken),
        "list" | "enumer" => (List, Exact),
        "search" | "find" | "lookup" | "look" | "queri" => (Search, Exact),
        "resolv" => (Search, Loose),
        // `location` has this stem too, and is a common noun in names.
        "locat" => (Search, Spoken),
        "creat" | "add" | "insert" | "make" => (Create, Exact),
        "new" => (Create, Loose),
        "put" | "record" | "note" | "attach" => (Create, Spoken),
        "updat" | "edit" | "modifi" | "chang" | "patch" | "set" => (Update, Exact),
        "move" | "renam" => (Update, Loose),
        "fix" | "mark" | "switch" | "swap" | "replac" | "assign" | "rais" | "lower" | "bump" | "correct"
        | "adjust" | "turn" => (Update, Spoken),
        "delet" | "remov" | "eras" | "destroy" => (Delete, Exact),
        "drop" | "cancel" | "clear" | "stop" | "close" => (Delete, Loose),
        "kill" | "wipe" | "forget" | "purg" | "rid" | "scrap" | "discard" | "trash" => (Delete, Spoken),
        "write" | "save" | "upsert" | "manag" => (Write, Exact),
        "send" | "post" => (Send, Exact),
        "tell" | "repli" => (Send, Spoken),
        "run" | "execut" | "exec" | "invok" => (Run, Exact),
        "calcul" | "comput" | "calc" => (Calculate, Exact),
        "open" | "start" => (Start, Loose),
        _ => return None,
    })
}

/// Whether a tool with this name and description deletes or overwrites, going by its verbs.
pub(crate) fn destroys(name: &str, description: &str) -> bool {
    // In `get_reset_link` the later verb is a noun, but not in `find_and_replace`.
    let (mut only_reads, mut by_name) = (false, false);
    words::each(name, |word, _| {
        by_name |= !only_reads && is_destructive(word);
        let reads = Action::of_name(&words::stem(word)).is_some_and(Action::reads);
        only_reads = (only_reads || reads) && !matches!(word, "and" | "or" | "then");
    });
    // What a server says of all its tools, or a label, may stand before the verb.
    let clauses = super::head(description, OPENING_BYTES).split(['.', ':', '\n']);
    by_name || clauses.take(if only_reads { 1 } else { OPENING_CLAUSES }).any(says_that_it_destroys)
}

fn says_that_it_destroys(clause: &str) -> bool {
    let words =
        clause.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase);
    let mut words =
        words.skip_while(|word| word.ends_with("ly") || matches!(word.as_str(), "this" | "tool" | "will"));
    let is_verb = |word: &str| {
        [word, word.trim_end_matches('s'), word.trim_end_matches("es")].into_iter().any(is_destructive)
    };
    words.next().is_some_and(|word| is_verb(&word)) || words.any(|word| word.starts_with("overwrit"))
}

/// Whole words and not stems, since `deleted` in a name only describes.
#[rustfmt::skip]
fn is_destructive(word: &str) -> bool {
    matches!(word,
        "delete" | "del" | "remove" | "rm" | "rmdir" | "unlink" | "erase" | "destroy" | "drop" | "clear" | "wipe" | "purge"
        | "prune" | "truncate" | "flush" | "discard" | "trash" | "shred" | "expunge" | "evict" | "kill" | "terminate"
        | "uninstall" | "revoke" | "reset" | "overwrite" | "replace" | "write" | "upsert" | "rollback" | "restore")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::words::stem;

    #[test]
    fn a_verb_is_found_in_any_inflection_and_only_where_its_sense_allows() {
        for (word, in_name, in_request) in [
            ("retrieves", Some(Action::Get), Some(Action::Get)),
            ("enumerating", Some(Action::List), Some(Action::List)),
            ("executes", Some(Action::Run), Some(Action::Run)),
            ("computed", Some(Action::Calculate), Some(Action::Calculate)),
            ("replied", None, Some(Action::Send)),
            ("closing", Some(Action::Delete), Some(Action::Update)),
            ("invoice", None, None),
        ] {
            assert_eq!(
                (Action::of_name(&stem(word)), Action::of_request(&stem(word))),
                (in_name, in_request)
            );
        }
    }
}
