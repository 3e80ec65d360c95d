//! Which tools go together: a tool is linked to those that supply its arguments, and those that its definition names.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::json::Fields;
use crate::registry::{Tool, schema};
use crate::text;
use crate::text::stems::Stems;
use crate::text::verbs::Action;

const LINKS_PER_TOOL: usize = 6;
const WEAKEST_LINK: f32 = 0.1;
/// The strength of the link to a tool that a definition names.
const NAMED: f32 = 0.7;

/// Candidates weighed for one parameter, and parameters for one tool. They keep indexing linear.
const MAX_CANDIDATES: usize = 32;
const MAX_PARAMETERS: usize = 16;
const SUPPLIERS_PER_PARAMETER: usize = 2;
/// How much of a parameter's description is read.
const ABOUT_BYTES: usize = 100;

/// A user can often give a plain value, such as a date, but seldom knows an id.
const PLAIN_VALUE: f32 = 0.8;
const OPTIONAL: f32 = 0.4;
/// The factor for each word by which a supplier's name strays from what is needed.
const STRAY_WORD: f32 = 0.5;
const GETTER: f32 = 0.9;
const CREATOR: f32 = 0.6;

/// The links among one server's tools, which are named by their place on the server.
/// Each is `(from, to, strength)`. They are in order of `from`, then strongest first.
#[derive(Default)]
pub(super) struct ToolLinks(Box<[(u32, u32, f32)]>);

impl ToolLinks {
    /// The links among `tools`, which come with their places, in order. There is an outline for each.
    pub fn of(tools: &[(usize, &Tool)], outlines: &[Outline]) -> Self {
        let suppliers = Suppliers::new(outlines);
        let names: HashMap<_, _> = tools.iter().map(|(_, tool)| tool.id().name()).zip(0..).collect();
        let mut all = Vec::new();
        for (from, &(place, tool)) in tools.iter().enumerate() {
            let needs = outlines[from].needs.iter();
            let mut links: Vec<_> = needs.flat_map(|need| suppliers.of(from, need)).collect();
            links.extend(identifiers(tool).filter_map(|name| Some((*names.get(name)?, NAMED))));
            links.retain(|&(to, strength)| to != from && strength > WEAKEST_LINK);
            links.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            links.dedup_by_key(|(to, _)| *to);
            links.sort_by(|a, b| b.1.total_cmp(&a.1));
            links.truncate(LINKS_PER_TOOL);
            all.extend(links.into_iter().map(|(to, strength)| (place as u32, tools[to].0 as u32, strength)));
        }
        Self(all.into())
    }

    pub fn of_tool(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> + use<'_> {
        let start = self.0.partition_point(|&(from, ..)| (from as usize) < tool);
        let own = self.0[start..].iter().take_while(move |&&(from, ..)| from as usize == tool);
        own.map(|&(_, to, strength)| (to as usize, strength))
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

/// The tools of one server, by what they supply.
struct Suppliers<'a> {
    outlines: &'a [Outline],
    /// Tools by the nouns in their names, shortest name first.
    by_noun: HashMap<u32, Vec<usize>>,
    signing_in: Vec<usize>,
}

impl<'a> Suppliers<'a> {
    fn new(outlines: &'a [Outline]) -> Self {
        let mut tools: Vec<_> = (0..outlines.len()).collect();
        tools.sort_by_key(|&tool| outlines[tool].nouns.len());
        let mut by_noun = HashMap::<_, Vec<_>>::new();
        for &tool in &tools {
            outlines[tool].nouns.iter().for_each(|&noun| by_noun.entry(noun).or_default().push(tool));
        }
        by_noun.values_mut().for_each(Vec::dedup);
        tools.retain(|&tool| outlines[tool].signs_in);
        Self { outlines, by_noun, signing_in: tools }
    }

    /// The likeliest suppliers of one parameter of the tool `needing`, with strengths in `0..=1`.
    fn of(&self, needing: usize, need: &Need) -> impl Iterator<Item = (usize, f32)> {
        let strays = |other: &Outline| {
            let known = [&need.name, &need.about, &self.outlines[needing].nouns];
            other.nouns.iter().filter(|noun| !known.iter().any(|words| words.contains(noun))).count()
        };
        let fit = |strays: usize| STRAY_WORD.powi(strays as i32);
        let named =
            need.subject.last().and_then(|noun| self.by_noun.get(noun)).map_or(&[][..], Vec::as_slice);
        let mut found = Vec::new();
        for (tool, other) in self.not_needing(named, need) {
            let missing = need.subject.iter().filter(|noun| !other.nouns.contains(noun)).count();
            found.push((tool, other.supplies * fit(strays(other) + missing)));
        }
        if need.is_credential {
            // The word for signing in is not a stray one.
            let signing_in = self.not_needing(&self.signing_in, need);
            found.extend(signing_in.map(|(tool, other)| (tool, fit(strays(other).saturating_sub(1)))));
        }
        found.retain(|&(other, _)| other != needing);
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.into_iter().take(SUPPLIERS_PER_PARAMETER).map(|(other, fit)| (other, fit * need.strength))
    }

    /// A tool that requires the parameter cannot be where it comes from.
    fn not_needing(&self, tools: &[usize], need: &Need) -> impl Iterator<Item = (usize, &Outline)> {
        let outlines = tools.iter().take(MAX_CANDIDATES).map(|&tool| (tool, &self.outlines[tool]));
        outlines.filter(|(_, other)| !other.needs.iter().any(|own| own.required && own.name == need.name))
    }
}

/// What a tool's name says that it supplies, and what its schema asks for. Words here are numbers of [`Stems`].
pub(super) struct Outline {
    nouns: Vec<u32>,
    /// How surely a tool with this verb returns what its nouns name.
    supplies: f32,
    signs_in: bool,
    needs: Vec<Need>,
}

impl Outline {
    pub fn of(tool: &Tool, schema: &Value, stems: &mut Stems) -> Self {
        const UNKNOWN_VERB: f32 = 0.4;
        let mut nouns = stems.of_content(tool.id().name());
        let supplies =
            nouns.iter().filter_map(|&word| verb(stems.text(word))).reduce(f32::max).unwrap_or(UNKNOWN_VERB);
        nouns.retain(|&word| verb(stems.text(word)).is_none() && stems.text(word) != "current");
        let signs_in = nouns.iter().any(|&noun| matches!(stems.text(noun), "login" | "signin" | "authent"));

        let mut open = schema::parameters(schema);
        open.retain(|(_, property)| {
            property.get("enum").is_none() && property.text("type") != Some("boolean")
        });
        let required: BTreeSet<_> = schema.list("required").iter().filter_map(Value::as_str).collect();
        open.sort_by_key(|(name, _)| !required.contains(name.as_str()));
        let needs = open.into_iter().take(MAX_PARAMETERS).map(|(name, property)| {
            let about = property.text("description").unwrap_or_default();
            Need::new(name, about, required.contains(name.as_str()), &nouns, stems)
        });
        Self { needs: needs.collect(), nouns, supplies, signs_in }
    }
}

/// A parameter whose value another tool may supply.
struct Need {
    name: Vec<u32>,
    about: Vec<u32>,
    /// What the value stands for: `channel` for `channel_id`. A bare `id` is of what the tool is about.
    subject: Vec<u32>,
    required: bool,
    /// How surely the value must come from another tool.
    strength: f32,
    is_credential: bool,
}

impl Need {
    fn new(name: &str, about: &str, required: bool, tool_nouns: &[u32], stems: &mut Stems) -> Self {
        let [name, about] = [name, about].map(|text| stems.of_content(text::head(text, ABOUT_BYTES)));
        let is_subject = |&word: &u32| !is_identifier(stems.text(word)) && stems.text(word) != "name";
        let mut subject: Vec<_> = name.iter().copied().filter(is_subject).collect();
        if subject.is_empty() {
            subject.extend(about.iter().find(|word| tool_nouns.contains(word)).or(tool_nouns.first()));
        }
        let kind =
            if name.last().is_some_and(|&word| is_identifier(stems.text(word))) { 1.0 } else { PLAIN_VALUE };
        let strength = if required { kind } else { kind * OPTIONAL };
        let is_credential = name.iter().any(|&word| matches!(stems.text(word), "token" | "session"));
        Self { name, about, subject, required, strength, is_credential }
    }
}

fn is_identifier(stem: &str) -> bool {
    ["id", "identifi", "key", "uid", "uuid", "uri", "code", "number", "slug", "sha", "token", "ref"]
        .contains(&stem)
}

/// See [`Outline::supplies`].
fn verb(stem: &str) -> Option<f32> {
    match Action::of_name(stem)? {
        Action::Search | Action::List => Some(1.0),
        Action::Get => Some(GETTER),
        Action::Create | Action::Start => Some(CREATOR),
        Action::Update | Action::Delete => Some(0.0),
        // These are as often a name's subject, as in `list_posts` and `get_run`.
        Action::Write | Action::Send | Action::Run | Action::Calculate => None,
    }
}
