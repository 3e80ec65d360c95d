//! Which tools go together, as far as their definitions show.

mod supply;

use std::collections::HashMap;

use self::supply::Suppliers;
use super::scorer::Listed;
use super::top::top;
use crate::registry::{Tool, ToolRegistry};

const LINKS_PER_TOOL: usize = 6;
const WEAKEST_LINK: f32 = 0.1;
/// The strength of the link to a tool that a definition names.
const NAMED: f32 = 0.7;
/// How many of the best tools pass score along their links.
const LEADERS: usize = 5;
/// The share of its gap to a leader that a tool closes over a link of full strength.
const PULL: f32 = 0.7;
/// The share of its score that a tool loses if nothing else on its server fits.
const SERVER_DOUBT: f32 = 0.4;
/// How many of the best tools speak for their servers.
const WITNESSES: usize = 20;
const FURTHER_WITNESS: f32 = 0.3;

/// For each tool, the tools on its server that a caller is likely to need with it.
#[derive(Debug, Default)]
pub(crate) struct Links {
    /// In order of `from`, then strongest first.
    links: Vec<Link>,
    /// The position after each server's last tool.
    server_ends: Vec<usize>,
}

#[derive(Debug)]
struct Link {
    from: u32,
    to: u32,
    strength: f32,
}

impl Links {
    pub fn of(registry: &ToolRegistry) -> Self {
        let mut all = Self { links: Vec::new(), server_ends: registry.server_ends() };
        for (tools, end) in registry.by_server().zip(&all.server_ends) {
            let start = end - tools.len();
            let suppliers = Suppliers::of(tools);
            let names: HashMap<_, _> = tools.iter().map(|tool| tool.id().name()).zip(0..).collect();
            for (from, tool) in tools.iter().enumerate() {
                let mut links = suppliers.of_tool(from);
                links.extend(identifiers(tool).filter_map(|name| Some((*names.get(name)?, NAMED))));
                links.retain(|&(to, strength)| to != from && strength > WEAKEST_LINK);
                links.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
                links.dedup_by_key(|(to, _)| *to);
                links.sort_by(|a, b| b.1.total_cmp(&a.1));
                let link =
                    |(to, strength)| Link { from: (start + from) as u32, to: (start + to) as u32, strength };
                all.links.extend(links.into_iter().take(LINKS_PER_TOOL).map(link));
            }
        }
        all.links.shrink_to_fit();
        all
    }

    /// The tools that supply an argument of `tool` or that it names, with strengths in `0..=1`, strongest first.
    pub fn of_tool(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> {
        let start = self.links.partition_point(|link| (link.from as usize) < tool);
        let own = self.links.iter().skip(start).take_while(move |link| link.from as usize == tool);
        own.map(|link| (link.to as usize, link.strength))
    }

    /// Favours the servers that fit best, and lifts the tools that the best ones need. A tool never
    /// passes the one that lifts it, and no score rises above the highest.
    pub fn spread(&self, scores: &mut [f32], listed: Listed<'_>) {
        if self.server_ends.len() > 1 {
            self.weigh_servers(scores, listed);
        }
        for (leader, lead) in top(scores, LEADERS, listed) {
            for (tool, strength) in self.of_tool(leader) {
                if let Some(score) = scores.get_mut(tool) {
                    *score += PULL * strength * (lead - *score).max(0.0);
                }
            }
        }
    }

    fn weigh_servers(&self, scores: &mut [f32], listed: Listed<'_>) {
        let mut support = vec![0.0_f32; self.server_ends.len()];
        for (tool, score) in top(scores, WITNESSES, listed) {
            if let Some(support) = support.get_mut(self.server_ends.partition_point(|&end| end <= tool)) {
                // A server gains from several good tools, and hardly from many poor ones.
                *support +=
                    if *support > 0.0 { FURTHER_WITNESS * score * (score / *support).powi(3) } else { score };
            }
        }
        let most = support.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let mut start = 0;
        for (&end, support) in self.server_ends.iter().zip(support) {
            let factor = 1.0 - SERVER_DOUBT * (1.0 - support / most);
            scores.get_mut(start..end).into_iter().flatten().for_each(|score| *score *= factor);
            start = end;
        }
    }
}

/// The words of a definition that look like code. A tool called `search` is not named by every use of that word.
fn identifiers(tool: &Tool) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
    let words =
        [tool.description(), tool.schema_json()].into_iter().flat_map(move |text| text.split(is_separator));
    words.filter(|word| word.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase()))
}
