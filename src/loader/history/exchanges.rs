//! Pairing the calls in a history with their results.

use std::collections::{HashMap, HashSet};

use crate::calls::{SeenResult, Sighting};
use crate::text::tags;
use crate::wire::{Digest, Item, ItemCall, Speaker};

/// The messages of one response, and the host's messages that follow it. Either can be empty.
struct Round<'a> {
    /// The position before the first of `answers`.
    start: usize,
    response: &'a [Item<'a>],
    answers: &'a [Item<'a>],
}

fn rounds<'a>(items: &'a [Item<'a>], base: usize) -> impl Iterator<Item = Round<'a>> {
    let mut end = base;
    let is_same_round =
        |a: &Item<'_>, b: &Item<'_>| a.speaker == Speaker::Assistant || b.speaker != Speaker::Assistant;
    items.chunk_by(is_same_round).filter_map(move |round| {
        let length = round.iter().take_while(|item| item.speaker == Speaker::Assistant).count();
        let (response, answers) = round.split_at_checked(length)?;
        end += round.len();
        Some(Round { start: end - answers.len(), response, answers })
    })
}

impl<'a> Round<'a> {
    /// For each id, the fingerprints of its calls, and how many results it has.
    fn by_id(&self) -> HashMap<&'a str, (Vec<Digest>, usize)> {
        let mut by_id: HashMap<_, (Vec<_>, usize)> = HashMap::new();
        for (call, fingerprint) in
            self.response.iter().flat_map(|item| item.calls.iter().zip(item.fingerprints()))
        {
            by_id.entry(&*call.id).or_default().0.push(fingerprint);
        }
        for (id, _) in self.answers.iter().flat_map(|item| &item.results) {
            by_id.entry(&**id).or_default().1 += 1;
        }
        by_id
    }
}

/// The results after the first `shared` messages. `items` start at the position `base`.
pub(super) fn new_results(
    items: &[Item<'_>],
    base: usize,
    shared: usize,
    chain: &[Digest],
    ids_repeat: bool,
) -> Vec<SeenResult> {
    let (mut seen, mut words) = (Vec::new(), "");
    for round in rounds(items, base) {
        if round.start + round.answers.len() > shared {
            let words = without_context(words);
            seen.extend(
                results_of(&round, words, chain, ids_repeat)
                    .filter(|result| result.sighting.position > shared),
            );
        }
        words = round.answers.iter().rfind(|item| item.is_users_text()).map_or(words, |item| &item.text);
    }
    seen
}

fn results_of<'a>(
    round: &Round<'a>,
    words: Digest,
    chain: &'a [Digest],
    ids_repeat: bool,
) -> impl Iterator<Item = SeenResult> + use<'a> {
    let (by_id, mut earlier) = (round.by_id(), HashMap::new());
    let calling_message = round.response.last().map(|item| item.digest);
    let response_start = round.start - round.response.len();
    let results = (round.start + 1..).zip(round.answers);
    let results =
        results.flat_map(|(position, item)| item.results.iter().map(move |result| (position, result)));
    results.filter_map(move |(position, (label, text))| {
        let nth = *earlier.entry(&**label).and_modify(|count| *count += 1).or_insert(0_usize);
        // Calls with one id pair up with their results in order, which is in doubt if one of those is missing.
        let (calls, _) = by_id.get(&**label).filter(|(calls, results)| calls.len() <= *results)?;
        // A random id names its call alone, so the host may have redacted or shortened the arguments.
        let id_suffices = !ids_repeat && calls.len() == 1 && looks_random(label);
        let fingerprint = if calls.is_empty() || id_suffices { None } else { Some(*calls.get(nth)?) };
        let id = Digest::of_text(label);
        let sighting = Sighting {
            position,
            place: chain.get(position)?.then(id).then(Digest(nth as u64)),
            content: id.then(without_context(text)),
            occasion: id.then(words),
        };
        let former_place = calling_message.map(|message| message.then(id));
        Some(SeenResult { id, fingerprint, sighting, response_start, former_place })
    })
}

/// Whether an id has the look of a provider's random one, and not of a counter such as `call_0` or `functions.pay:0`.
fn looks_random(id: &str) -> bool {
    const DIFFERENT_CHARACTERS: usize = 11;
    let is_varied = |part: &str| part.bytes().collect::<HashSet<_>>().len() >= DIFFERENT_CHARACTERS;
    !id.contains([':', '#']) && id.split('_').any(is_varied)
}

/// The digest of a text without the tagged blocks around it, unless it is nothing else.
fn without_context(text: &str) -> Digest {
    Digest::of_text(Some(tags::without_outer_blocks(text)).filter(|said| !said.is_empty()).unwrap_or(text))
}

/// The calls that have no result. Providers reject such a history.
pub(crate) fn unanswered<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = &'a ItemCall<'a>> {
    rounds(items, 0).flat_map(|round| {
        let calls = round.response.iter().flat_map(|item| &item.calls);
        let results = round.answers.iter().flat_map(|item| &item.results);
        // Nearly always the results stand in the order of their calls, and no table is needed.
        let is_in_order = calls.clone().map(|call| &call.id).eq(results.map(|(id, _)| id));
        let mut by_id = if is_in_order { HashMap::new() } else { round.by_id() };
        calls.filter(move |call| {
            by_id
                .get_mut(&*call.id)
                .is_some_and(|(_, results)| std::mem::replace(results, results.saturating_sub(1)) == 0)
        })
    })
}

/// A digest of what a message says, which stays the same when the host strips its context from it.
pub(super) fn gist(item: &Item<'_>) -> Digest {
    let results = item.results.iter().map(|(_, result)| without_context(result));
    let words = Some(tags::without_outer_blocks(&item.text)).filter(|words| !words.is_empty());
    results.chain(words.map(Digest::of_text)).reduce(Digest::then).unwrap_or(item.digest)
}

/// After each message, a digest of the user's words and the number of results so far. A translation keeps those.
pub(super) fn outlines<'a>(earlier: Option<Digest>, items: &'a [Item<'a>]) -> impl Iterator<Item = Digest> {
    items.iter().scan(earlier.unwrap_or(Digest(1)), |outline, item| {
        let words = Some(tags::without_outer_blocks(&item.text)).filter(|_| item.speaker == Speaker::User);
        let words = words.filter(|words| !words.is_empty()).map(Digest::of_text);
        *outline = item.results.iter().map(|_| Digest::default()).chain(words).fold(*outline, Digest::then);
        Some(*outline)
    })
}
