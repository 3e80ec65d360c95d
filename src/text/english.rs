//! What the lexical scorer knows of English. Other languages rely on term statistics alone.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use super::words;

/// Words that people and tool authors use for the same thing. A word may be in several groups.
const SYNONYMS: &[&str] = &[
    "create add new make insert generate",
    "delete remove erase drop destroy purge discard clear wipe",
    "update edit modify change alter patch set adjust",
    "get fetch retrieve read show view display see",
    "list enumerate show browse",
    "search find lookup look query locate seek",
    "send post publish share notify tell",
    "run execute launch start invoke",
    "stop cancel abort terminate kill halt end",
    "write save store record",
    "copy duplicate clone",
    "move transfer relocate",
    "calculate compute estimate",
    "convert transform",
    "check verify validate confirm",
    "buy purchase order",
    "book reserve reservation",
    "reply respond answer",
    "undo revert rollback restore reset",
    "compare diff difference",
    "recommend suggest recommendation",
    "summarize summarise summary overview",
    "analyze analyse analysis evaluate assess",
    "enable activate",
    "disable deactivate",
    "login signin authenticate",
    "navigate visit open",
    "directory folder dir",
    "image picture photo pic img",
    "message msg",
    "email mail",
    "database db",
    "repository repo",
    "configuration config settings preferences",
    "documentation docs document",
    "information info details",
    "issue ticket bug",
    "price cost",
    "latest recent newest",
    "current now",
    "website site webpage web",
    "url link",
    "chart graph plot diagram",
    "meeting event appointment",
    "task todo",
    "count number",
    "status state",
    "average mean avg",
];

/// The other stems in the groups of `stem`.
pub(crate) fn synonyms(stem: &str) -> impl Iterator<Item = &str> {
    static BY_STEM: LazyLock<HashMap<String, BTreeSet<String>>> = LazyLock::new(|| {
        let mut by_stem = HashMap::<_, BTreeSet<_>>::new();
        for group in SYNONYMS {
            let stems = || group.split(' ').map(|word| words::stem(word).into_owned());
            stems().for_each(|stem| by_stem.entry(stem).or_default().extend(stems()));
        }
        by_stem
    });
    BY_STEM.get(stem).into_iter().flatten().map(String::as_str).filter(move |other| *other != stem)
}

/// Whether `word` is a function word or a pleasantry.
#[rustfmt::skip]
pub(crate) fn is_filler(word: &str) -> bool {
    matches!(word,
        "about" | "above" | "additionally" | "after" | "afterwards" | "again" | "against" | "ah" | "all"
        | "almost" | "along" | "already" | "also" | "although" | "always" | "am" | "among" | "an" | "and"
        | "another" | "any" | "anybody" | "anyone" | "anything" | "anyway" | "appreciate" | "are" | "aren"
        | "around" | "as" | "at" | "awesome" | "be" | "because" | "been" | "before" | "being" | "below"
        | "besides" | "between" | "both" | "but" | "by" | "bye" | "can" | "cannot" | "cheers" | "cool"
        | "could" | "couldn" | "did" | "didn" | "do" | "does" | "doesn" | "doing" | "don" | "done" | "dont"
        | "down" | "during" | "each" | "either" | "else" | "etc" | "even" | "ever" | "every" | "few"
        | "finally" | "for" | "from" | "further" | "furthermore" | "glad" | "goodbye" | "got" | "great"
        | "had" | "has" | "hasn" | "have" | "haven" | "having" | "he" | "hello" | "her" | "here" | "hers"
        | "hey" | "hi" | "him" | "his" | "hmm" | "how" | "however" | "if" | "im" | "in" | "indeed" | "into"
        | "is" | "isn" | "it" | "its" | "itself" | "just" | "kindly" | "lastly" | "let" | "lets" | "like"
        | "ll" | "lot" | "many" | "may" | "maybe" | "me" | "might" | "mine" | "more" | "moreover" | "most"
        | "much" | "must" | "my" | "myself" | "need" | "needs" | "neither" | "nice" | "no" | "nope" | "nor"
        | "not" | "of" | "off" | "oh" | "ok" | "okay" | "on" | "once" | "only" | "onto" | "or" | "other"
        | "others" | "our" | "ours" | "out" | "over" | "own" | "per" | "perfect" | "perhaps" | "please"
        | "pls" | "quite" | "rather" | "re" | "really" | "same" | "shall" | "she" | "should" | "shouldn"
        | "so" | "some" | "somebody" | "someone" | "something" | "sorry" | "still" | "such" | "sure"
        | "than" | "thank" | "thanks" | "that" | "thats" | "the" | "their" | "theirs" | "them" | "then"
        | "there" | "these" | "they" | "this" | "those" | "though" | "through" | "thus" | "thx" | "to"
        | "too" | "under" | "until" | "up" | "upon" | "us" | "ve" | "very" | "via" | "want" | "wanted"
        | "wants" | "was" | "wasn" | "we" | "well" | "were" | "weren" | "what" | "whats" | "when" | "where"
        | "whether" | "which" | "while" | "who" | "whom" | "whose" | "why" | "will" | "with" | "within"
        | "without" | "won" | "would" | "wouldn" | "yeah" | "yep" | "yes" | "yet" | "you" | "your" | "yours")
}

/// Whether `word` is so common in requests that it says little, however few tools have it.
#[rustfmt::skip]
pub(crate) fn is_vague(word: &str) -> bool {
    matches!(word,
        "able" | "actually" | "add" | "ahead" | "anyways" | "assist" | "assistance" | "based" | "best"
        | "better" | "certain" | "check" | "come" | "comes" | "create" | "curious" | "current" | "data"
        | "day" | "days" | "detailed" | "details" | "different" | "display" | "easy" | "ensure" | "entire"
        | "especially" | "everything" | "feel" | "fetch" | "find" | "first" | "five" | "four" | "full"
        | "gave" | "generate" | "get" | "getting" | "give" | "given" | "go" | "goes" | "going" | "good"
        | "guess" | "happen" | "happy" | "help" | "helpful" | "hope" | "idea" | "important" | "including"
        | "info" | "information" | "interested" | "keen" | "keep" | "kind" | "know" | "last" | "later"
        | "let" | "list" | "little" | "long" | "look" | "looking" | "looks" | "love" | "made" | "make"
        | "making" | "mind" | "new" | "nothing" | "one" | "ones" | "overall" | "part" | "particular"
        | "people" | "possible" | "pretty" | "proceed" | "provide" | "provided" | "put" | "quick"
        | "quickly" | "ready" | "regarding" | "related" | "retrieve" | "right" | "said" | "say" | "says"
        | "search" | "second" | "see" | "seem" | "seems" | "set" | "several" | "show" | "simple" | "simply"
        | "soon" | "specific" | "specifically" | "start" | "stuff" | "take" | "taking" | "tell" | "thing"
        | "things" | "think" | "thinking" | "three" | "today" | "together" | "try" | "trying" | "two"
        | "understand" | "use" | "used" | "useful" | "using" | "various" | "view" | "way" | "wish"
        | "wonder" | "wondering" | "work")
}

/// The stems that a word of a request hints at, where a tool's word would not hint back.
pub(crate) fn hinted_by(word: &str) -> &'static [&'static str] {
    match word {
        "when" | "today" | "tomorrow" | "yesterday" | "tonight" => &["date", "time"],
        "where" => &["locat", "search"],
        "who" | "whom" | "whose" => &["user", "person", "member"],
        "which" => &["list", "search"],
        "many" => &["count"],
        "far" => &["distanc"],
        "big" | "large" => &["size"],
        "cheap" | "cheapest" | "expensive" => &["price"],
        "my" | "mine" => &["user"],
        "sent" => &["send"],
        "bought" => &["buy"],
        "sold" => &["sell"],
        "paid" => &["pay"],
        "wrote" | "written" => &["write"],
        "ran" => &["run"],
        "built" => &["build"],
        "people" => &["person", "user"],
        _ => &[],
    }
}
