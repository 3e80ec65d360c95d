//! The short form of a long result.
//!
//! It is written anew for each request, so a change to these bytes costs saved conversations their cache.

use super::cut::{self, Member};
use super::{Handle, READ_TOOL, inert};
use crate::text;

pub(super) const OPENING: &str = "[Partial result: ";
/// The room that the two notices take, and that one note of a gap takes. Room is in quarter tokens.
const NOTICES: usize = 400;
const GAP: usize = 60;
/// The least room in which a value is shown in part. With less, only its size is.
const LEAST: usize = 160;
/// An array shows at least about this many items, so that their likeness can be seen.
const SAMPLES: usize = 4;
/// Each level reads its text again, so deeper values show only their size.
const LEVELS: usize = 12;
/// Indented JSON is taken to be at most this many times as long as compact JSON.
const INDENTATION: usize = 8;

pub(super) fn short_form(result: &str, handle: Handle, tokens: usize) -> String {
    let room = 4 * tokens - NOTICES;
    let json = cut::trimmed(result);
    let (size, part) = match Sample::if_valid(json, room) {
        Some(sample) => {
            let part =
                whole_within(json, room).unwrap_or_else(|| of_container(json, sample, "", room, LEVELS));
            ("JSON, in which each … marks a gap".into(), part)
        }
        None => (format!("{} lines", cut::line_breaks(result.trim_end()) + 1), of_text(result, room)),
    };
    let (part, escape_note) = inert(&part);
    format!(
        "{OPENING}{} of {} bytes, {size}. Do not count or conclude from this part.{escape_note}]\n{part}\n\
         [To search or read the whole result, call {READ_TOOL} with \"result\": \"{handle}\".]",
        part.len().min(result.len()),
        result.len(),
    )
}

/// The first lines and the last, where an error's cause and a command's summary stand.
fn of_text(text: &str, room: usize) -> String {
    let (start, end) = ends(text, room);
    let before_end = text.split_at(text.len() - end.len()).0;
    let first = cut::line_breaks(start) + 1;
    let last = cut::line_breaks(before_end.strip_suffix('\n').unwrap_or(before_end)) + 1;
    let lines = if first == last { format!("line {first}") } else { format!("lines {first} to {last}") };
    let (start, offset) = (start.strip_suffix('\n').unwrap_or(start), start.len());
    format!(
        "{start}\n[… {} bytes left out, in {lines}, from offset {offset} …]\n{end}",
        before_end.len() - offset
    )
}

fn ends(text: &str, room: usize) -> (&str, &str) {
    let start = cut::start(text, room - room / 4);
    (start, cut::end(text.split_at(start.len()).1, room / 4))
}

/// JSON of the same shape within about `room`. `path` is its JSON pointer in the result.
fn of_json(json: &str, path: &str, room: usize, levels: usize) -> String {
    if let Some(whole) = whole_within(json, room) {
        return whole;
    }
    if cut::is_container(json) {
        return of_container(json, Sample::of(cut::members(json), room), path, room, levels);
    }
    let text = cut::unquoted(json).unwrap_or_else(|| json.to_owned());
    let mut inside = room.saturating_sub(GAP);
    loop {
        let (start, end) = ends(&text, inside);
        let missing = text.len() - start.len() - end.len();
        let short = cut::quoted(&format!("{start}[… {missing} bytes left out{} …]{end}", at(path)));
        // Escapes take room too.
        if inside == 0 || text::quarter_tokens(&short) <= room {
            return short;
        }
        inside = inside * 7 / 8;
    }
}

fn whole_within(json: &str, room: usize) -> Option<String> {
    let whole = (json.len() <= INDENTATION * room).then(|| cut::compact(json));
    whole.filter(|whole| text::quarter_tokens(whole) <= room)
}

/// The members of an array or an object that a short form may show.
struct Sample<'a> {
    first: Vec<Member<'a>>,
    last: Option<Member<'a>>,
    count: usize,
}

impl<'a> Sample<'a> {
    fn of(mut members: impl Iterator<Item = Member<'a>>, room: usize) -> Self {
        let mut first: Vec<_> = members.by_ref().take(room / 2).collect();
        let (count, last) = members.fold((first.len(), None), |(count, _), member| (count + 1, Some(member)));
        Self { last: last.or_else(|| first.pop()), first, count }
    }

    /// `None` unless `text` is a JSON array or object. Finding the members checks them, so that only the text
    /// between them is read again, with a zero in each one's place.
    fn if_valid(text: &'a str, room: usize) -> Option<Self> {
        let (mut outline, mut rest) = (String::new(), text);
        let members = cut::members(text).inspect(|member| {
            let (before, from_member) = rest.split_at(member.json.as_ptr().addr() - rest.as_ptr().addr());
            outline.extend([before, " 0 "]);
            rest = from_member.split_at(member.json.len()).1;
        });
        let sample = Self::of(members.fuse(), room);
        (cut::is_container(text) && cut::as_json(&(outline + rest)).is_some()).then_some(sample)
    }
}

/// The first members and the last, with a note of those between.
fn of_container(json: &str, sample: Sample<'_>, path: &str, room: usize, levels: usize) -> String {
    let (Sample { first, last, count }, is_array) = (sample, json.starts_with('['));
    let mut left = room.saturating_sub(GAP + path.len());
    let share = fair_share(first.iter().chain(&last), left);
    let share = share.max(LEAST).max(if is_array { left / SAMPLES } else { 0 });
    let mut write = |member: &Member<'_>| {
        let key = key(member);
        let room = share.saturating_sub(text::quarter_tokens(&key) + 1);
        let path = format!("{path}/{}", member.step());
        let written = key + &of_json(member.json, &path, room, levels.checked_sub(1)?);
        left = left.checked_sub(text::quarter_tokens(&written) + 1)?;
        Some(written)
    };
    let last = last.as_ref().and_then(&mut write);
    let mut shown: Vec<_> = first.iter().map_while(write).collect();

    let missing = count - shown.len() - last.iter().len();
    if missing > 0 && is_array {
        let (from, to) = (shown.len(), shown.len() + missing - 1);
        shown.push(cut::quoted(&format!("… items {from} to {to} of {count} left out{}", at(path))));
    } else if missing > 0 {
        shown.push(format!(
            "\"…\":{}",
            cut::quoted(&format!("{missing} of {count} keys left out{}", at(path)))
        ));
    }
    shown.extend(last);
    if is_array { format!("[{}]", shown.join(",")) } else { format!("{{{}}}", shown.join(",")) }
}

fn key(member: &Member<'_>) -> String {
    member.key.as_deref().map_or(String::new(), |key| cut::quoted(key) + ":")
}

/// The room for each large member, once the small ones have what they need.
fn fair_share<'a>(members: impl Iterator<Item = &'a Member<'a>>, mut room: usize) -> usize {
    let size = |member: &Member<'_>| {
        text::quarter_tokens(&key(member)) + text::quarter_tokens(text::head(member.json, 4 * room)) + 1
    };
    let mut sizes: Vec<_> = members.map(size).collect();
    sizes.sort_unstable();
    for (waiting, size) in (1..=sizes.len()).rev().zip(sizes) {
        if size > room / waiting {
            return room / waiting;
        }
        room -= size;
    }
    usize::MAX / INDENTATION
}

fn at(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!(" at path {}", text::excerpt(path, 200)) }
}
