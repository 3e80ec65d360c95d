//! Works out from names and schemas which tool supplies another's argument.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::json::{self, Fields};
use crate::registry::Tool;
use crate::text;
use crate::text::stems::Stems;
use crate::text::verbs::Action;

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

/// The tools of one server, by what they supply.
pub(super) struct Suppliers {
    outlines: Vec<Outline>,
    /// Tools by the nouns in their names, shortest name first.
    by_noun: HashMap<u32, Vec<usize>>,
    signing_in: Vec<usize>,
}

/// What a tool's name says that it supplies, and what its schema asks for. Words here are numbers of [`Stems`].
pub(in crate::score) struct Outline {
    nouns: Vec<u32>,
    /// How surely a tool with this verb returns what its nouns name.
    supplies: f32,
    signs_in: bool,
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: Vec<u32>,
    /// The whole of `name` as one number.
    key: u32,
    about: Vec<u32>,
    /// What the value stands for: `channel` for `channel_id`. A bare `id` is of what the tool is about.
    subject: Vec<u32>,
    required: bool,
    /// How surely the value must come from another tool.
    need: f32,
    is_credential: bool,
}

impl Suppliers {
    pub fn new(outlines: Vec<Outline>) -> Self {
        let mut shortest_first: Vec<_> = outlines.iter().enumerate().collect();
        shortest_first.sort_by_key(|(_, outline)| outline.nouns.len());
        let mut by_noun = HashMap::<_, Vec<_>>::new();
        let mut signing_in = Vec::new();
        for (tool, outline) in shortest_first {
            for &noun in &outline.nouns {
                let tools = by_noun.entry(noun).or_default();
                if tools.last() != Some(&tool) {
                    tools.push(tool);
                }
            }
            if outline.signs_in {
                signing_in.push(tool);
            }
        }
        Self { outlines, by_noun, signing_in }
    }

    /// The likeliest suppliers of each of this tool's parameters, with strengths in `0..=1`.
    pub fn of_tool(&self, tool: usize) -> Vec<(usize, f32)> {
        let Some(outline) = self.outlines.get(tool) else { return Vec::new() };
        let mut all = Vec::new();
        for parameter in &outline.parameters {
            let mut found = self.candidates(outline, parameter);
            found.retain(|&(other, _)| other != tool);
            found.sort_by(|a, b| b.1.total_cmp(&a.1));
            let best = found.into_iter().take(SUPPLIERS_PER_PARAMETER);
            all.extend(best.map(|(other, strength)| (other, strength * parameter.need)));
        }
        all
    }

    fn candidates(&self, needing: &Outline, parameter: &Parameter) -> Vec<(usize, f32)> {
        let strays = |other: &Outline| {
            let known = [&parameter.name, &parameter.about, &needing.nouns];
            other.nouns.iter().filter(|noun| !known.iter().any(|words| words.contains(noun))).count()
        };
        let fit = |strays: usize| STRAY_WORD.powi(strays as i32);
        let subject = &parameter.subject;
        let named = subject.last().and_then(|noun| self.by_noun.get(noun)).map_or(&[][..], Vec::as_slice);
        let mut found = Vec::new();
        for (tool, other) in self.not_needing(named, parameter) {
            let missing = subject.iter().filter(|noun| !other.nouns.contains(noun)).count();
            found.push((tool, other.supplies * fit(strays(other) + missing)));
        }
        if parameter.is_credential {
            // The word for signing in is not a stray one.
            let signing_in = self.not_needing(&self.signing_in, parameter);
            found.extend(signing_in.map(|(tool, other)| (tool, fit(strays(other).saturating_sub(1)))));
        }
        found
    }

    /// A tool that requires the parameter cannot be where it comes from.
    fn not_needing(&self, tools: &[usize], wanted: &Parameter) -> impl Iterator<Item = (usize, &Outline)> {
        let outlines =
            tools.iter().take(MAX_CANDIDATES).filter_map(|&tool| Some((tool, self.outlines.get(tool)?)));
        outlines
            .filter(|(_, other)| !other.parameters.iter().any(|own| own.required && own.key == wanted.key))
    }
}

impl Outline {
    pub fn of(tool: &Tool, schema: &Value, stems: &mut Stems) -> Self {
        const UNKNOWN_VERB: f32 = 0.4;
        let mut nouns = stems.of_content(tool.id().name());
        let supplies =
            nouns.iter().filter_map(|&word| verb(stems.text(word))).reduce(f32::max).unwrap_or(UNKNOWN_VERB);
        nouns.retain(|&word| verb(stems.text(word)).is_none() && stems.text(word) != "current");
        let signs_in = nouns.iter().any(|&noun| matches!(stems.text(noun), "login" | "signin" | "authent"));

        let properties = schema.get("properties").and_then(Value::as_object).map(json::sorted_entries);
        let is_open =
            |property: &Value| property.get("enum").is_none() && property.text("type") != Some("boolean");
        let open = properties.into_iter().flatten().filter(|(_, property)| is_open(property));
        let required: BTreeSet<_> = schema.list("required").iter().filter_map(Value::as_str).collect();
        let mut open: Vec<_> = open.collect();
        open.sort_by_key(|(name, _)| !required.contains(name.as_str()));
        let parameters = open.into_iter().take(MAX_PARAMETERS).map(|(name, property)| {
            let about = property.text("description").unwrap_or_default();
            Parameter::new(name, about, required.contains(name.as_str()), &nouns, stems)
        });
        Self { parameters: parameters.collect(), nouns, supplies, signs_in }
    }
}

impl Parameter {
    fn new(name: &str, about: &str, required: bool, tool_nouns: &[u32], stems: &mut Stems) -> Self {
        let [name, about] = [name, about].map(|text| stems.of_content(text::head(text, ABOUT_BYTES)));
        let is_subject = |&word: &u32| !is_identifier(stems.text(word)) && stems.text(word) != "name";
        let mut subject: Vec<_> = name.iter().copied().filter(is_subject).collect();
        if subject.is_empty() {
            subject.extend(about.iter().find(|word| tool_nouns.contains(word)).or(tool_nouns.first()));
        }
        let kind =
            if name.last().is_some_and(|&word| is_identifier(stems.text(word))) { 1.0 } else { PLAIN_VALUE };
        let key = match *name {
            [only] => only,
            _ => stems.number(&name.iter().flat_map(|&word| [stems.text(word), " "]).collect::<String>()),
        };
        Self {
            key,
            need: if required { kind } else { kind * OPTIONAL },
            is_credential: name.iter().any(|&word| matches!(stems.text(word), "token" | "session")),
            name,
            about,
            subject,
            required,
        }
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
