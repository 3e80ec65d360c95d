//! The list of tools that exist but are not loaded.

use crate::registry::{Tool, ToolRegistry, summary};
use crate::text;

/// Kept back for the line that counts the servers which do not fit.
const OVERFLOW_TOKENS: usize = 8;

pub(super) struct Index {
    pub text: String,
    pub names_tools: bool,
}

/// Summaries, names or only servers, whichever fits `budget`. `tools` are ordered by id.
pub(super) fn render(registry: &ToolRegistry, tools: &[&Tool], budget: usize) -> Index {
    let summaries = by_server(tools).flat_map(|(server, tools)| {
        let lines = tools
            .iter()
            .map(|tool| labelled(format!("\n- {}", text::inline(tool.id().name())), tool.summary()));
        [labelled(format!("\n{}", text::inline(server)), &about(registry, server))].into_iter().chain(lines)
    });
    let names = by_server(tools).flat_map(|(server, tools)| {
        let separators =
            [format!("\n{}: ", text::inline(server))].into_iter().chain(std::iter::repeat(", ".to_owned()));
        separators.zip(tools).map(|(separator, tool)| separator + &text::inline(tool.id().name()))
    });
    match within(summaries, budget).or_else(|_| within(names, budget)) {
        Ok(text) => Index { text, names_tools: true },
        Err(_) if budget == 0 => Index { text: String::new(), names_tools: false },
        Err(_) => Index { text: servers(registry, tools, budget), names_tools: false },
    }
}

/// Each server with its number of tools, and with its description if all of those fit.
pub(super) fn servers(registry: &ToolRegistry, tools: &[&Tool], budget: usize) -> String {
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
