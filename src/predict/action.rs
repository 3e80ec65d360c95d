//! What a verb does to its object, for tools and requests alike.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Search,
    List,
    Read,
    Create,
    Change,
    Delete,
}

impl Action {
    /// The action of a stem in a tool's name.
    pub fn of_name(stem: &str) -> Option<Self> {
        Some(match stem {
            "search" | "find" | "queri" | "lookup" | "resolv" => Self::Search,
            "list" => Self::List,
            "get" | "read" | "fetch" | "retriev" | "scored_text" | "show" | "describ" | "return" => {
                Self::Read
            }
            "creat" | "add" | "post" | "send" | "insert" | "write" | "new" => Self::Create,
            "updat" | "edit" | "set" | "patch" | "move" | "renam" | "modifi" | "chang" => Self::Change,
            "delet" | "remov" | "drop" | "cancel" | "clear" | "stop" | "close" => Self::Delete,
            _ => return None,
        })
    }

    /// The action of a stem in a request, where people have more words for it.
    pub fn of_speech(stem: &str) -> Option<Self> {
        Some(match stem {
            "look" | "locat" => Self::Search,
            "see" | "check" | "display" | "inspect" => Self::Read,
            "make" | "open" | "save" | "put" | "tell" | "repli" | "record" | "note" | "attach" => {
                Self::Create
            }
            "fix" | "mark" | "switch" | "swap" | "replac" | "assign" | "rais" | "lower" | "bump"
            | "correct" | "adjust" | "turn" | "close" => Self::Change,
            "kill" | "wipe" | "forget" | "eras" | "purg" | "rid" | "scrap" | "discard" | "trash" => {
                Self::Delete
            }
            _ => return Self::of_name(stem),
        })
    }

    pub fn reads(self) -> bool {
        matches!(self, Self::Search | Self::List | Self::Read)
    }
}
