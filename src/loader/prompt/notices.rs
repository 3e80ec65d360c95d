//! Telling a running conversation how the catalogue has changed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Knowledge, Listing, Loaded, Prompt, Sources};
use crate::gate::Denial;
use crate::loader::Phrase;
use crate::registry::{Presence, Tool, ToolId};
use crate::render::index;
use crate::text;
use crate::wire::Digest;

/// The most that one notice spends on listing new tools.
const ADDED_TOKENS: usize = 500;
const ADDED_SIGNATURE_TOKENS: usize = 3_000;
const NAMES_IN_A_NOTICE: usize = 50;

/// An entry that voids the loaded tools which have changed or gone, and the names of the gone that the model may hear.
pub fn void_stale_tools(prompt: &Prompt, sources: Sources<'_>) -> (Entry, BTreeSet<String>) {
    let Sources { options, access, .. } = sources;
    let registry = access.gate.registry();
    let can_remove = options.can().has_system_blocks;
    let mut entry = Entry::default();
    let mut gone = BTreeSet::new();
    for loaded in prompt
        .held()
        .into_values()
        .filter(|loaded| matches!(loaded.standing, Knowledge::Shown | Knowledge::Changed))
    {
        let position = registry.position(loaded.tool.as_str());
        let is_current = registry.get(&loaded.tool).is_some_and(|tool| loaded.shows(tool));
        let presence = registry.presence(loaded.tool.server());
        let standing = match position.map(|tool| access.check(tool)) {
            // A server that is still connecting has taken nothing away.
            None if matches!(presence, Presence::Pending | Presence::Unavailable) => continue,
            None | Some(Err(Denial::HeldBack)) => {
                gone.extend(access.reaches(&loaded.tool).then(|| loaded.tool.wire_name()));
                Knowledge::Withdrawn
            }
            // A revocation is enforced at the call. No text speaks of it, since to the model the tool does not exist.
            Some(Err(Denial::OutOfScope)) if can_remove => Knowledge::Withdrawn,
            Some(Err(Denial::OutOfScope)) => continue,
            Some(_) if is_current || loaded.standing == Knowledge::Changed => continue,
            Some(_) => Knowledge::Changed,
        };
        if standing == Knowledge::Withdrawn && can_remove && !options.shadow {
            entry.removed.push(loaded.tool.wire_name());
        }
        entry.loaded.push(Loaded { standing, proof: None, ..loaded.clone() });
    }
    (entry, gone)
}

/// The lines that bring the model up to date, with the listings that it then has written into `entry`.
pub fn catalogue_notices(
    prompt: &Prompt,
    Sources { options, access, listed, .. }: Sources<'_>,
    mut gone: BTreeSet<String>,
    entry: &mut Entry,
) -> Vec<String> {
    let Some(opening) = &prompt.opening else { return Vec::new() };
    let registry = access.gate.registry();
    let updates = prompt.live_entries().iter().flat_map(|entry| &entry.servers);
    let told: BTreeMap<&str, &Listing> =
        opening.servers.iter().chain(updates).map(|(server, told)| (server.as_str(), told)).collect();
    let mut now: BTreeMap<&str, (&[&Tool], Digest)> =
        told.keys().map(|server| (*server, Default::default())).collect();
    now.extend(listed.by_server());

    let nothing = Listing::default();
    let (mut down, mut back, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for (server, (tools, digest)) in now {
        let before = told.get(server).copied().unwrap_or(&nothing);
        match registry.presence(server) {
            Presence::Unavailable if !before.unavailable && before.digest != nothing.digest => {
                down.push(format!("the tools of {}", text::inline(server)));
                entry.servers.insert(server.to_owned(), Listing { unavailable: true, ..before.clone() });
                continue;
            }
            Presence::Pending | Presence::Unavailable => continue,
            _ if !before.unavailable && before.digest == digest => continue,
            Presence::Connected | Presence::Removed => {}
        }
        if before.unavailable && !tools.is_empty() {
            back.push(format!("the tools of {}", text::inline(server)));
        }
        let known: BTreeSet<&str> = before.names.iter().map(String::as_str).collect();
        let is_gone = |id: &ToolId| {
            registry
                .position(id.as_str())
                .map_or_else(|| access.reaches(id), |tool| access.check(tool) == Err(Denial::HeldBack))
        };
        gone.extend(
            known.iter().map(|name| ToolId::new(server, name)).filter(is_gone).map(|id| id.wire_name()),
        );
        if !opening.names_tools && registry.presence(server) == Presence::Removed {
            gone.insert(format!("the tools of {}", text::inline(server)));
        }
        if before.digest != digest {
            added.extend(tools.iter().copied().filter(|tool| !known.contains(tool.id().name())));
        }
        entry.servers.insert(server.to_owned(), Listing::new(tools, digest, opening.names_tools));
    }

    if !(prompt.has_search(options) && options.answers_searches()) {
        added.clear();
    }
    let held = prompt.held();
    let delivered = |tool: &Tool| {
        held.get(tool.id()).copied().into_iter().chain(&entry.loaded).any(|loaded| loaded.shows(tool))
            || entry.signatures.contains_key(tool.id())
    };
    // Where the model knows only servers, there is no telling which tools are new, so the server's count is restated.
    added.retain(|tool| !opening.names_tools || !delivered(tool));
    let wording = &options.wording;
    let added = (!added.is_empty()).then(|| {
        let list = if opening.names_tools {
            // Where the index has signatures, a late tool should be as ready as the others.
            let most = if opening.signatures.is_empty() { ADDED_TOKENS } else { ADDED_SIGNATURE_TOKENS };
            let budget = index::Budget { names: ADDED_TOKENS, signatures_extra: most, most };
            let (index, signatures) = super::listed::index(options, access, &added, budget);
            entry.signatures.extend(signatures);
            index.text
        } else {
            index::servers(registry, &added, ADDED_TOKENS)
        };
        format!("{}\n{list}", wording.say(Phrase::Added))
    });
    let more = gone.len().saturating_sub(NAMES_IN_A_NOTICE);
    let unnamed = (more > 0).then(|| format!("and {more} more"));
    let removed = wording.list(Phrase::Removed, gone.into_iter().take(NAMES_IN_A_NOTICE).chain(unnamed));
    [removed, wording.list(Phrase::Unavailable, down), wording.list(Phrase::Returned, back), added]
        .into_iter()
        .flatten()
        .collect()
}
