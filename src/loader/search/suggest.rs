//! The tools to suggest for a name that none has.

use super::{fit, typos};
use crate::gate::Access;
use crate::registry::{Tool, names};
use crate::text::words;
use crate::{limits, score};

const SUGGESTIONS: usize = 3;
const MIN_SIMILARITY: f64 = 0.7;
/// The tools that score best for a name's words, whose own names are then compared with it.
const COMPARED: usize = 50;

/// The wire names that the model may have meant by `name`, the closest first. A tool that merely
/// mentions one of its words is none of them, since the model may well call what is suggested.
pub(super) fn similar<'a>(access: &Access<'a>, name: &str) -> Vec<&'a str> {
    let mut found = names::resolve(access.gate.registry(), name, |tool| access.lists(tool));
    for search in [spelt_alike, worded_alike] {
        if found.is_empty() && name.len() <= limits::NAME_BYTES {
            found = search(access, names::without_prefix(name).unwrap_or(name));
        }
    }
    found.into_iter().take(SUGGESTIONS).map(|tool| access.tools()[tool].wire_name()).collect()
}

fn spelt_alike(access: &Access<'_>, name: &str) -> Vec<usize> {
    let name = name.to_lowercase();
    let split = name.split_once("__").or_else(|| name.split_once(['/', '.', ':']));
    let similarity = |name: &str, other: &str| {
        let (shorter, longer) = (name.len().min(other.len()) as f64, name.len().max(other.len()) as f64);
        let similarity = if shorter < MIN_SIMILARITY * longer {
            0.0
        } else {
            strsim::normalized_levenshtein(name, &other.to_lowercase())
        };
        if similarity >= MIN_SIMILARITY { similarity } else { 0.0 }
    };
    let closeness = |tool: &Tool| match split {
        // A server's name in common must not make two tools' names alike. It only breaks ties.
        Some((server, own)) => {
            let alike = similarity(own, tool.id().name()).max(similarity(&name, tool.id().name()));
            if alike > 0.0 { alike + similarity(server, tool.id().server()) / 10.0 } else { 0.0 }
        }
        None => similarity(&name, tool.id().name()).max(similarity(&name, tool.wire_name())),
    };
    let scores: Vec<_> = access.tools().iter().map(|tool| closeness(tool) as f32).collect();
    score::top(&scores, SUGGESTIONS, |tool| access.lists(tool)).into_iter().map(|(tool, _)| tool).collect()
}

/// The tools whose ids have every word of `name`, but perhaps for its verb.
fn worded_alike(access: &Access<'_>, name: &str) -> Vec<usize> {
    let text =
        typos::correct(access, name, |tool| [tool.id().as_str(), ""]).map_or(name.to_owned(), |it| it.text);
    let asked = words::content_stems(&text);
    let subjects = words::filter_map(&text, |word, kind| {
        (kind.is_content() && !fit::names_no_subject(word)).then(|| words::stem(word).into_owned())
    });
    let is_among = |stem: &String, own: &[String]| {
        own.iter().any(|own| own == stem || (stem.len() > 3 && own.starts_with(stem)))
    };
    let is_alike = |tool: &Tool| {
        let (server, own) =
            (words::content_stems(tool.id().server()), words::content_stems(tool.id().name()));
        let needed = if subjects.iter().all(|stem| is_among(stem, &server)) { &asked } else { &subjects };
        needed.iter().all(|stem| is_among(stem, &own) || is_among(stem, &server)) && !needed.is_empty()
    };
    let listed = |tool| access.lists(tool);
    let best = score::top(&access.ranking().lexical_scores(&text), COMPARED, listed);
    best.into_iter().map(|(tool, _)| tool).filter(|&tool| is_alike(&access.tools()[tool])).collect()
}
