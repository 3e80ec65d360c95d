//! The tool that reads on in a long result.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::kept::Kept;
use super::{Handle, cut, inert};
use crate::json::{self, Fields};
use crate::wire::Declaration;
use crate::{limits, text};

pub(crate) const READ_TOOL: &str = "read_result";
pub(crate) const READ_DESCRIPTION: &str = "Reads more of a tool result that is marked as partial.";
/// The room that the notices around a page take, in quarter tokens.
const NOTICES: usize = 400;
/// In a line or an item with more bytes than this, a match shows only its surroundings.
const LONG_BYTES: usize = 4_000;
const SURROUNDING_BYTES: usize = 200;
const FIELDS: usize = 100;
const PARAMETERS: [&str; 7] = ["result", "path", "match", "fields", "from", "to", "offset"];

pub(crate) fn read_tool(has_scripts: bool) -> Declaration {
    let described = |kind, description| json!({"type": kind, "description": description});
    let properties = json!({
        "result": described("string", "Its handle."),
        "path": described("string", "JSON pointer to a part, as /rows."),
        "match": described("string", "Only lines or items with this text."),
        "fields": {"type": "array", "items": {"type": "string"}, "description": "Only these keys of each item."},
        "from": described("integer", "First line or item."),
        "to": {"type": "integer"},
        "offset": described("integer", "Byte to continue at."),
    });
    let schema = json!({"type": "object", "properties": properties, "required": ["result"]});
    let in_scripts =
        if has_scripts { " In a script, it takes only `result` and returns all of it." } else { "" };
    Declaration::new(READ_TOOL, &format!("{READ_DESCRIPTION}{in_scripts}"), &schema)
}

/// A call of the tool. All but `offset` select from the result, and `offset` picks a page of that selection.
pub(crate) struct Read {
    pub handle: Handle,
    path: String,
    /// The ways in which `match` may be written in a result. There are none without it.
    spellings: Vec<String>,
    fields: Vec<String>,
    from: Option<usize>,
    to: Option<usize>,
    offset: usize,
}

/// A line, an array's item or an object's field.
struct Unit<'a> {
    number: usize,
    text: Cow<'a, str>,
    /// Where a line starts, in bytes.
    offset: Option<usize>,
}

impl Read {
    /// An error says what the model should change. Models send null or an empty string for what they leave out.
    pub fn parse(arguments: &Value) -> Result<Self, String> {
        let mut keys = arguments.as_object().into_iter().flat_map(|given| given.keys());
        if let Some(key) = keys.find(|key| !PARAMETERS.contains(&key.as_str())) {
            let key = text::inline(&text::excerpt(key, 100));
            return Err(format!("`{key}` is not one of {}", PARAMETERS.join(", ")));
        }
        let given = |key| arguments.field(key).filter(|value| *value != "");
        let string = |key, value: &Value| match value {
            Value::String(text) if text.len() <= limits::QUERY_BYTES => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(format!("`{key}` takes text of at most {} bytes", limits::QUERY_BYTES)),
        };
        let text = |key| given(key).map_or(Ok(String::new()), |value| string(key, value));
        let number = |key| {
            let whole = |value| string(key, value).ok()?.trim_end_matches(".0").parse().ok();
            given(key)
                .map(|value| whole(value).ok_or(format!("`{key}` must be a whole number from 0")))
                .transpose()
        };
        let fields = match given("fields") {
            Some(Value::Array(names)) if names.len() <= FIELDS => names.as_slice(),
            Some(_) => return Err(format!("`fields` must be a list of at most {FIELDS} keys")),
            None => &[],
        };
        Ok(Self {
            handle: Handle::parse(&text("result")?)?,
            path: text("path")?.trim_matches('/').to_owned(),
            spellings: spellings(&lowercase(&text("match")?)),
            fields: fields.iter().map(|name| string("fields", name)).collect::<Result<_, _>>()?,
            from: number("from")?,
            to: number("to")?,
            offset: number("offset")?.unwrap_or(0),
        })
    }

    /// Whether it asks for the result itself, and not for a selection or a later page.
    pub fn is_of_whole(&self) -> bool {
        self.path.is_empty() && self.offset == 0 && !self.picks_units()
    }

    fn picks_units(&self) -> bool {
        !self.spellings.is_empty() || !self.fields.is_empty() || self.from.or(self.to).is_some()
    }

    /// One page, between a line that says what it is and a line that says how to go on.
    pub fn page(&self, result: &Kept) -> String {
        let (about, selection) = match self.select(&result.whole) {
            Ok(selected) => selected,
            Err(fault) => return format!("[Nothing was read: {}.]", text::inline(&fault)),
        };
        if self.offset > selection.len() {
            return format!("[Nothing was read: `offset` is past the end, at {}.]", selection.len());
        }
        let from = text::head(&selection, self.offset).len();
        let page = cut::start(selection.split_at(from).1, 4 * result.page_tokens - NOTICES);
        let (to, all) = (from + page.len(), selection.len());
        let (page, escape_note) = inert(page);
        let next = if to == all {
            "End.".into()
        } else {
            format!("{} bytes follow. To go on, repeat this call with \"offset\": {to}.", all - to)
        };
        format!("[{}: {about}, bytes {from} to {to} of {all}.{escape_note}]\n{page}\n[{next}]", self.handle)
    }

    /// What is selected, in words, and its text.
    fn select<'a>(&self, result: &'a str) -> Result<(String, Cow<'a, str>), String> {
        if self.path.is_empty() && !self.picks_units() {
            return Ok(("the result".into(), result.into()));
        }
        let Some(root) = cut::as_json(result) else {
            if !self.path.is_empty() {
                return Err("the result is not JSON, so it has no `path`".into());
            }
            return self.select_lines(result).map(|(about, lines)| (about, lines.into()));
        };
        let json = descend(root, &self.path).map_err(|(step, holder)| {
            format!("`path` finds no `{}` in {}", text::excerpt(step, 100), outline(holder))
        })?;
        if !self.picks_units() {
            let value = cut::unquoted(json).unwrap_or_else(|| cut::compact(json));
            return Ok(("the value at that path".into(), value.into()));
        }
        let picked =
            cut::unquoted(json).map_or_else(|| self.select_members(json), |text| self.select_lines(&text));
        picked.map(|(about, selection)| (about, selection.into()))
    }

    fn select_lines(&self, text: &str) -> Result<(String, String), String> {
        if !self.fields.is_empty() {
            return Err("this is text, so it has no `fields`".into());
        }
        let lines = (1..).zip(text.split_inclusive('\n')).scan(0, |end, (number, line)| {
            *end += line.len();
            Some(Unit { number, text: line.into(), offset: Some(*end - line.len()) })
        });
        Ok(self.pick("lines", lines, |unit| match self.spellings.is_empty() {
            true => unit.text.to_string(),
            false => self.numbered(unit),
        }))
    }

    fn select_members(&self, json: &str) -> Result<(String, String), String> {
        let holds_a_field = |json| self.fields.iter().any(|field| field_of(json, field).is_some());
        if !self.fields.is_empty() && holds_a_field(json) && json.starts_with('{') {
            return Ok(("those fields".into(), self.project(json)));
        }
        if !self.fields.is_empty() && !cut::members(json).any(|member| holds_a_field(member.json)) {
            let first = cut::members(json).next().filter(|_| json.starts_with('['));
            let holder = outline(first.map_or(json, |item| item.json));
            return Err(format!("none of `fields` is in {holder}; set `path` to the list that you mean"));
        }
        let units = cut::members(json).map(|member| {
            let text = match member.key {
                Some(key) => format!("{{{}:{}}}", cut::quoted(&key), cut::compact(member.json)),
                None => cut::compact(member.json),
            };
            Unit { number: member.index, text: text.into(), offset: None }
        });
        let is_array = json.starts_with('[');
        Ok(self.pick(if is_array { "items" } else { "keys" }, units, |unit| {
            if self.fields.is_empty() {
                return self.numbered(unit);
            }
            let field = cut::members(&unit.text).next().filter(|_| !is_array);
            match field {
                Some(field) => format!("{}: {}\n", field.step(), self.project(field.json)),
                None => format!("{}: {}\n", unit.number, self.project(&unit.text)),
            }
        }))
    }

    /// Writes the units that lie in the range and match, and says how many they are.
    fn pick<'a>(
        &self,
        kind: &str,
        units: impl Iterator<Item = Unit<'a>>,
        write: impl Fn(&Unit<'a>) -> String,
    ) -> (String, String) {
        let range = self.from.unwrap_or(0)..=self.to.unwrap_or(usize::MAX);
        let (mut count, mut picked, mut selection) = (0, 0, String::new());
        for unit in units {
            count += 1;
            if range.contains(&unit.number)
                && (self.spellings.is_empty() || self.spelling_in(&lowercase(&unit.text)).is_some())
            {
                picked += 1;
                selection += &write(&unit);
            }
        }
        let hint = if picked == 0 && !self.spellings.is_empty() {
            " (`match` is plain text, not a pattern)"
        } else {
            ""
        };
        (format!("{picked} of {count} {kind} selected{hint}"), selection)
    }

    fn spelling_in(&self, lower: &str) -> Option<&String> {
        self.spellings.iter().find(|spelling| lower.contains(*spelling))
    }

    /// The unit after its number. Of a long one that matches, only the surroundings of the matches.
    fn numbered(&self, unit: &Unit<'_>) -> String {
        let Unit { number, text, offset } = unit;
        if self.spellings.is_empty() || text.len() <= LONG_BYTES {
            return format!("{number}: {}\n", text.trim_end_matches(['\r', '\n']));
        }
        let (mut excerpts, mut shown, lower) = (String::new(), 0, lowercase(text));
        for (at, found) in
            self.spelling_in(&lower).into_iter().flat_map(|spelling| lower.match_indices(spelling))
        {
            if at + found.len() > shown {
                let start = text::head(text, at.saturating_sub(SURROUNDING_BYTES)).len();
                let excerpt =
                    text::head(text.split_at(start).1, at - start + found.len() + SURROUNDING_BYTES);
                let place = offset.map_or(String::new(), |line| format!(", offset {}", line + start));
                excerpts += &format!("{number}{place}: …{}…\n", excerpt.trim_end());
                shown = start + excerpt.len();
            }
        }
        excerpts
    }

    /// An object with the chosen fields of `json`.
    fn project(&self, json: &str) -> String {
        let write =
            |field: &String| Some(format!("{}:{}", cut::quoted(field), cut::compact(field_of(json, field)?)));
        format!("{{{}}}", self.fields.iter().filter_map(write).collect::<Vec<_>>().join(","))
    }
}

/// A model copies JSON with the spacing that it was shown, and a string without its escapes. Items are compared as compact JSON.
fn spellings(text: &str) -> Vec<String> {
    let is_fragment_of_json = text.contains('"');
    let tokens = json::tokens(text).filter(|token| !token.starts_with(char::is_whitespace));
    let compact: String = tokens.filter(|_| is_fragment_of_json).collect();
    let quoted = cut::quoted(text);
    let escaped = quoted.split_at(quoted.len() - 1).0.split_at(1).1;
    [text, &compact, escaped].into_iter().filter(|spelling| !spelling.is_empty()).map(str::to_owned).collect()
}

/// The value at a JSON pointer without its first slash, or else the step that fails and the value that lacks it.
fn descend<'a, 'p>(json: &'a str, path: &'p str) -> Result<&'a str, (&'p str, &'a str)> {
    path.split_terminator('/').enumerate().try_fold(json, |holder, (level, step)| {
        let found = cut::members(holder).find(|member| level < limits::DEPTH && member.step() == step);
        found.map(|member| member.json).ok_or((step, holder))
    })
}

/// The value of a key, or of keys with dots between them.
fn field_of<'a>(json: &'a str, field: &str) -> Option<&'a str> {
    let step = json::pointer_step(field);
    descend(json, &step).or_else(|_| descend(json, &step.replace('.', "/")).map_err(drop)).ok()
}

/// What a value is, for a model that looked for something else in it.
fn outline(json: &str) -> String {
    let keys: Vec<_> = cut::members(json).take(FIELDS).map(|member| member.step()).collect();
    match json.chars().next() {
        Some('{') => format!("an object with the keys {}", text::excerpt(&keys.join(", "), 600)),
        Some('[') => format!("a list of {} items, counted from 0", cut::members(json).count()),
        _ => "a value that is no object or list".into(),
    }
}

/// Lower case as far as it keeps each character's length, so that offsets in it hold for `text`.
fn lowercase(text: &str) -> String {
    let lower =
        |c: char| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c);
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}
