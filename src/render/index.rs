//! The list of tools that exist but are not loaded, in each of its sizes.

use crate::registry::{Tool, ToolRegistry, summary};
use crate::text;

/// Kept back for the line that counts the servers which do not fit.
const OVERFLOW_TOKENS: usize = 8;

/// Opens a line of tools that cannot be called from a signature.
pub(crate) const LOAD_FIRST: &str = "Load first:";
/// Opens the line that says what a server is for.
pub(super) const SERVER_HEADING: &str = "# ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Signatures,
    /// Names, with or without summaries.
    Names,
    Servers,
}

pub(crate) struct Index {
    pub text: String,
    pub size: Size,
}

/// The tokens that an index may take.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub names: usize,
    /// What the signatures may add to the index that would otherwise be used.
    pub signatures_extra: usize,
    pub most: usize,
}

/// The most telling index of `tools` that fits `budget`. Every name in it is the one that a call takes.
///
/// `tools` are ordered by id. `is_callable` says whether a tool may be called from its signature.
pub(crate) fn write(
    registry: &ToolRegistry,
    tools: &[&Tool],
    is_callable: impl Fn(&Tool) -> bool,
    budget: Budget,
) -> Index {
    let heading = |server: &str| {
        let about = about(registry, server);
        (!about.is_empty()).then(|| format!("\n{SERVER_HEADING}{}: {about}", text::inline(server)))
    };
    let names = by_server(tools).flat_map(|(server, tools)| {
        heading(server).into_iter().chain(listed("\n".into(), tools.iter().copied()))
    });
    let names_budget = budget.names.min(budget.most);
    let smaller = match within(names, names_budget) {
        Ok(text) => Index { text, size: Size::Names },
        Err(_) if names_budget == 0 => Index { text: String::new(), size: Size::Servers },
        Err(_) => Index { text: servers(registry, tools, names_budget), size: Size::Servers },
    };
    if !tools.iter().any(|tool| is_callable(tool)) {
        let summaries = by_server(tools).flat_map(|(server, tools)| {
            let lines = tools.iter().map(|tool| format!("\n{}{}", tool.wire_name(), tool.summary_comment()));
            heading(server).into_iter().chain(lines)
        });
        return within(summaries, names_budget).map_or(smaller, |text| Index { text, size: Size::Names });
    }

    let signatures = by_server(tools).flat_map(|(server, tools)| {
        let (callable, others): (Vec<&Tool>, Vec<_>) = tools.iter().partition(|tool| is_callable(tool));
        let (explained, plain): (Vec<_>, Vec<_>) = others.into_iter().partition(|tool| tool.needs_summary());
        let explained = explained
            .into_iter()
            .map(|tool| format!("\n{LOAD_FIRST} {}{}", tool.wire_name(), tool.summary_comment()));
        heading(server)
            .into_iter()
            .chain(callable.into_iter().map(|tool| format!("\n{}", tool.signature_line())))
            .chain(listed(format!("\n{LOAD_FIRST} "), plain.into_iter()))
            .chain(explained)
    });
    // A list of servers is short, but each miss then takes two searches, so it counts as dear as names may be.
    let otherwise = if smaller.size == Size::Servers { names_budget } else { text::tokens(&smaller.text) };
    let room = otherwise.saturating_add(budget.signatures_extra).min(budget.most);
    // Names alone rule out a large catalogue, before any of its signatures is written.
    let bare_names = tools.iter().map(|tool| tool.wire_name().to_owned());
    within(bare_names, room)
        .and_then(|_| within(signatures, room))
        .map_or(smaller, |text| Index { text, size: Size::Signatures })
}

/// The tools' names with commas between them, after `opening` if there are any.
fn listed<'a>(opening: String, tools: impl Iterator<Item = &'a Tool>) -> impl Iterator<Item = String> {
    let separators = [opening].into_iter().chain(std::iter::repeat(", ".to_owned()));
    separators.zip(tools).map(|(separator, tool)| separator + tool.wire_name())
}

/// Each server with its number of tools, and with its description if all of those fit.
pub(crate) fn servers(registry: &ToolRegistry, tools: &[&Tool], budget: usize) -> String {
    let counted = || {
        by_server(tools)
            .map(|(server, tools)| (server, format!("\n{} ({} tools)", text::inline(server), tools.len())))
    };
    let described = counted().map(|(server, line)| match about(registry, server) {
        about if about.is_empty() => line,
        about => format!("{line}: {about}"),
    });
    let bare = counted().map(|(_, line)| line);
    within(described, budget)
        .or_else(|_| within(bare, budget.saturating_sub(OVERFLOW_TOKENS)))
        .unwrap_or_else(|fitting| {
            let more = by_server(tools).count() - fitting.lines().count();
            format!("{fitting}\nand {more} more servers").trim_start().to_owned()
        })
}

fn by_server<'a>(tools: &'a [&'a Tool]) -> impl Iterator<Item = (&'a str, &'a [&'a Tool])> {
    let runs = tools.chunk_by(|a, b| a.id().server() == b.id().server());
    runs.map(|run| (run[0].id().server(), run))
}

fn about(registry: &ToolRegistry, server: &str) -> String {
    summary::derive(registry.server_description(server))
}

/// Joins the pieces, or fails with as many as fit.
fn within(pieces: impl Iterator<Item = String>, budget: usize) -> Result<String, String> {
    let mut all = String::new();
    let mut quarters = 0_usize;
    for piece in pieces {
        quarters += text::quarter_tokens(&piece);
        if quarters.div_ceil(4) > budget {
            return Err(all.trim_start().to_owned());
        }
        all += &piece;
    }
    Ok(all.trim_start().to_owned())
}
