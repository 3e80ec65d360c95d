//! The gateway's instructions: which servers there are, what they are for, and their own instructions.

use std::collections::BTreeMap;

use tool_attention::Tool;

use crate::catalogue::Catalogue;
use crate::menu::Style;
use crate::offer::Offer;

const DESCRIPTION_CHARACTERS: usize = 160;
const TOPICS: usize = 3;

/// `absences` says which servers are down or still starting, one a line.
pub fn write(catalogue: &Catalogue, style: Style, absences: &str) -> String {
    let (offers, tools) = (catalogue.open_offers(), catalogue.open_tools());
    // Codex shows only the first line until the model searches.
    let names: Vec<_> = offers.iter().map(|(name, _)| one_line(name)).collect();
    let mut text = format!("Tools of these servers, named SERVER__TOOL: {}.", names.join(", "));
    text += &absences.replace('\n', " ");
    if style == Style::Index {
        text += "\nThe descriptions of this server's tools list them. Use find_tools to search, or to read a definition.";
    }
    for (name, offer) in &offers {
        let purpose = offer.description.as_deref().map_or_else(|| topics(&tools, name), one_line);
        if !purpose.is_empty() {
            text += &format!("\n- {}: {purpose:.DESCRIPTION_CHARACTERS$}", one_line(name));
        }
    }
    for (name, Offer { instructions, .. }) in &offers {
        if let Some(instructions) = instructions {
            // Quoted, so that one server cannot speak as another.
            let quoted: String = instructions.trim().lines().map(|line| format!("\n> {line}")).collect();
            text += &format!("\n\nInstructions from {}:{quoted}", one_line(name));
        }
    }
    text
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The commonest words in the names of a server's tools. The first word of a name is mostly a verb, and says little.
fn topics(tools: &[&Tool], server: &str) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for tool in tools.iter().filter(|tool| tool.id().server() == server) {
        let words: Vec<_> =
            tool.id().name().split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
        let skipped = usize::from(words.len() > 1);
        for word in words.into_iter().skip(skipped).filter(|word| word.len() > 3 && word != server) {
            *counts.entry(word).or_default() += 1;
        }
    }
    let mut words: Vec<_> =
        counts.iter().filter(|(word, _)| !counts.contains_key(&format!("{word}s"))).collect();
    words.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    words.iter().take(TOPICS).map(|(word, _)| word.as_str()).collect::<Vec<_>>().join(", ")
}
