//! Which tools go together, as far as their definitions show.

mod supply;

use std::collections::HashMap;

pub(super) use self::supply::Outline;
use self::supply::Suppliers;
use super::View;
use crate::registry::Tool;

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

/// For each tool of one server, the others that a caller is likely to need with it. Tools are named by their place on the server.
#[derive(Debug)]
pub(super) struct Links(
    /// In order of `from`, then strongest first.
    Box<[Link]>,
);

#[derive(Debug)]
struct Link {
    from: u32,
    to: u32,
    strength: f32,
}

impl Links {
    /// The links among `tools`, which come with their places, in order. There is an outline for each.
    pub fn of(tools: &[(usize, &Tool)], outlines: Vec<Outline>) -> Self {
        let suppliers = Suppliers::new(outlines);
        let names: HashMap<_, _> = tools.iter().map(|(_, tool)| tool.id().name()).zip(0..).collect();
        let mut all = Vec::new();
        for (from, &(place, tool)) in tools.iter().enumerate() {
            let mut links = suppliers.of_tool(from);
            links.extend(identifiers(tool).filter_map(|name| Some((*names.get(name)?, NAMED))));
            links.retain(|&(to, strength)| to != from && strength > WEAKEST_LINK);
            links.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            links.dedup_by_key(|(to, _)| *to);
            links.sort_by(|a, b| b.1.total_cmp(&a.1));
            let link = |(to, strength): (usize, f32)| {
                Some(Link { from: place as u32, to: tools.get(to)?.0 as u32, strength })
            };
            all.extend(links.into_iter().take(LINKS_PER_TOOL).filter_map(link));
        }
        Self(all.into())
    }

    pub fn of_tool(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> + use<'_> {
        let start = self.0.partition_point(|link| (link.from as usize) < tool);
        let own = self.0.iter().skip(start).take_while(move |link| link.from as usize == tool);
        own.map(|link| (link.to as usize, link.strength))
    }
}

/// Favours the servers that fit best, and lifts the tools that the best ones need. A tool never
/// passes the one that lifts it, and no score rises above the highest.
pub(super) fn spread(view: &View<'_>, scores: &mut [f32]) {
    if view.registry().server_count() > 1 {
        weigh_servers(view, scores);
    }
    for (leader, lead) in view.visibility().top(scores, LEADERS, |_| true) {
        for (tool, strength) in view.links(leader) {
            scores[tool] += PULL * strength * (lead - scores[tool]).max(0.0);
        }
    }
}

fn weigh_servers(view: &View<'_>, scores: &mut [f32]) {
    let (registry, visibility) = (view.registry(), view.visibility());
    let mut support = vec![0.0_f32; registry.server_count()];
    let mut most = f32::MIN_POSITIVE;
    for (tool, score) in visibility.top(scores, WITNESSES, |_| true) {
        let support = &mut support[registry.server_of(tool)];
        // A server gains from several good tools, and hardly from many poor ones.
        *support += if *support > 0.0 { FURTHER_WITNESS * score * (score / *support).powi(3) } else { score };
        most = most.max(*support);
    }
    for server in visibility.servers(registry) {
        let factor = 1.0 - SERVER_DOUBT * (1.0 - support[server] / most);
        scores
            .get_mut(registry.positions_of(server))
            .unwrap_or_default()
            .iter_mut()
            .for_each(|score| *score *= factor);
    }
}

/// The words of a definition that look like code. A tool called `search` is not named by every use of that word.
fn identifiers(tool: &Tool) -> impl Iterator<Item = &str> {
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'_' && *byte != b'-';
    let words = [tool.description(), tool.schema_json()]
        .into_iter()
        .flat_map(move |text| text.as_bytes().split(is_separator));
    words
        .filter(|word| word.iter().skip(1).any(|byte| !byte.is_ascii_lowercase()))
        .filter_map(|word| str::from_utf8(word).ok())
}
