//! The list of tools that exist but are not loaded, in each of its sizes.

use super::summary;
use crate::registry::{Tool, ToolRegistry};
use crate::text;

/// Kept back for the line that counts the servers which do not fit.
const OVERFLOW_TOKENS: usize = 8;

/// Opens a line of tools that cannot be called from a signature.
pub(crate) const LOAD_FIRST: &str = "Load first:";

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

/// The tokens that an index with signatures may take.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub names: usize,
    /// What the signatures may add to the index that would otherwise be used.
    pub signatures_extra: usize,
    pub most: usize,
}

/// Summaries, names or only servers, whichever fits `budget`. `tools` are ordered by id.
pub(crate) fn plain(registry: &ToolRegistry, tools: &[&Tool], budget: usize) -> Index {
    let summaries = by_server(tools).flat_map(|(server, tools)| {
        let lines = tools
            .iter()
            .map(|tool| labelled(format!("\n- {}", text::inline(tool.id().name())), tool.summary()));
        [labelled(format!("\n{}", text::inline(server)), &about(registry, server))].into_iter().chain(lines)
    });
    let names = by_server(tools).flat_map(|(server, tools)| {
        listed(
            format!("\n{}: ", text::inline(server)),
            tools.iter().map(|tool| text::inline(tool.id().name())),
        )
    });
    names_or_servers(registry, tools, within(summaries, budget).or_else(|_| within(names, budget)), budget)
}

/// Signatures, names or only servers, whichever fits `budget`. Every name is the one that a call takes.
///
/// `tools` are ordered by id. `is_callable` says whether a tool may be called from its signature.
pub(crate) fn with_signatures(
    registry: &ToolRegistry,
    tools: &[&Tool],
    is_callable: impl Fn(&Tool) -> bool,
    budget: Budget,
) -> Index {
    let heading = |server: &str| {
        let about = about(registry, server);
        (!about.is_empty()).then(|| format!("\n# {}: {about}", text::inline(server)))
    };
    let names = by_server(tools).flat_map(|(server, tools)| {
        heading(server)
            .into_iter()
            .chain(listed("\n".into(), tools.iter().map(|tool| tool.wire_name().into())))
    });
    let names_budget = budget.names.min(budget.most);
    let smaller = names_or_servers(registry, tools, within(names, names_budget), names_budget);

    let signatures = by_server(tools).flat_map(|(server, tools)| {
        let (callable, others) =
            (tools.iter().filter(|tool| is_callable(tool)), tools.iter().filter(|tool| !is_callable(tool)));
        let plain = others.clone().filter(|tool| tool.summary_if_needed().is_empty());
        let explained = others.filter(|tool| !tool.summary_if_needed().is_empty());
        heading(server)
            .into_iter()
            .chain(callable.map(|tool| format!("\n{}", tool.signature_line())))
            .chain(listed(format!("\n{LOAD_FIRST} "), plain.map(|tool| tool.wire_name().into())))
            .chain(
                explained
                    .map(|tool| format!("\n{LOAD_FIRST} {}{}", tool.wire_name(), tool.summary_if_needed())),
            )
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

fn names_or_servers(
    registry: &ToolRegistry,
    tools: &[&Tool],
    names: Result<String, String>,
    budget: usize,
) -> Index {
    match names {
        Ok(text) => Index { text, size: Size::Names },
        Err(_) if budget == 0 => Index { text: String::new(), size: Size::Servers },
        Err(_) => Index { text: servers(registry, tools, budget), size: Size::Servers },
    }
}

/// The names with commas between them, after `opening` if there are any.
fn listed(opening: String, names: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let separators = [opening].into_iter().chain(std::iter::repeat(", ".to_owned()));
    separators.zip(names).map(|(separator, name)| separator + &name)
}

/// Each server with its number of tools, and with its description if all of those fit.
pub(crate) fn servers(registry: &ToolRegistry, tools: &[&Tool], budget: usize) -> String {
    let counted = || {
        by_server(tools)
            .map(|(server, tools)| (server, format!("\n{} ({} tools)", text::inline(server), tools.len())))
    };
    let described = counted().map(|(server, line)| labelled(line, &about(registry, server)));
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
    runs.filter_map(|run| Some((run.first()?.id().server(), run)))
}

fn about(registry: &ToolRegistry, server: &str) -> String {
    summary::derive(registry.server_description(server))
}

fn labelled(label: String, text: &str) -> String {
    if text.is_empty() { label } else { format!("{label}: {text}") }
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
