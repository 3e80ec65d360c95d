//! Regular expressions for OpenAI, which rejects a whole request over one that it cannot compile.

use serde_json::{Map, Value};

use super::add_note;
use crate::registry::schema;

/// Moves a pattern that is not [plain](is_plain) into the description.
pub(super) fn describe_unusual(keywords: &mut Map<String, Value>) {
    // Without its pattern, a condition or an exclusion would match more, and so the schema would admit less.
    for (test, dependants) in [("not", &[][..]), ("if", &["then", "else"])] {
        let mut has_unusual = false;
        if let Some(inner) = keywords.get_mut(test) {
            schema::edit_each(inner, &mut |inner| has_unusual |= unusual(inner).next().is_some());
        }
        keywords.retain(|key, _| !has_unusual || (key != test && !dependants.contains(&key.as_str())));
    }
    let mut found: Vec<_> =
        unusual(keywords).map(|(is_name, pattern)| (is_name, pattern.to_owned())).collect();
    found.sort();
    for (is_name, pattern) in found {
        if is_name {
            if let Some(Value::Object(named)) = keywords.get_mut("patternProperties") {
                named.retain(|name, _| *name != pattern);
            }
            keywords.retain(|key, _| key != "additionalProperties" && key != "unevaluatedProperties");
            add_note(keywords, &format!("Also takes keys that match the pattern {pattern}"));
        } else {
            keywords.retain(|key, _| key != "pattern");
            add_note(keywords, &format!("Must match the pattern {pattern}"));
        }
    }
}

/// One schema's patterns that are not plain, each with whether it is for the names of properties.
fn unusual(keywords: &Map<String, Value>) -> impl Iterator<Item = (bool, &str)> {
    let own = keywords.get("pattern").and_then(Value::as_str).map(|pattern| (false, pattern));
    let names = keywords.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    own.into_iter().chain(names.map(|name| (true, name.as_str()))).filter(|(_, pattern)| !is_plain(pattern))
}

type Chars<'a> = std::iter::Peekable<std::str::Chars<'a>>;

/// Whether `pattern` keeps to the syntax that all common engines share: no look-around, back-reference, named group,
/// flag or Unicode property.
fn is_plain(pattern: &str) -> bool {
    read_plain(&mut pattern.chars().peekable()).is_some()
}

fn read_plain(chars: &mut Chars<'_>) -> Option<()> {
    let (mut depth, mut can_repeat) = (0_usize, false);
    while let Some(c) = chars.next() {
        can_repeat = match c {
            '(' => {
                if chars.next_if_eq(&'?').is_some() {
                    chars.next_if_eq(&':')?;
                }
                depth += 1;
                false
            }
            ')' => {
                depth = depth.checked_sub(1)?;
                true
            }
            '*' | '+' | '?' | '{' => {
                (can_repeat && (c != '{' || read_bounds(chars).is_some())).then_some(())?;
                chars.next_if_eq(&'?');
                false
            }
            '[' => read_class(chars).map(|()| true)?,
            '\\' if chars.next_if(|c| matches!(c, 'b' | 'B')).is_some() => false,
            '\\' => read_escape(chars).map(|_| true)?,
            _ => !matches!(c, '|' | '^' | '$'),
        };
    }
    (depth == 0).then_some(())
}

fn read_bounds(chars: &mut Chars<'_>) -> Option<()> {
    let bounds: String = std::iter::from_fn(|| chars.next_if(|c| c.is_ascii_digit() || *c == ',')).collect();
    let (least, most) = bounds.split_once(',').unwrap_or((&bounds, ""));
    let least: u16 = least.parse().ok()?;
    (most.is_empty() || most.parse::<u16>().ok()? >= least).then_some(())?;
    chars.next_if_eq(&'}').map(drop)
}

fn read_class(chars: &mut Chars<'_>) -> Option<()> {
    chars.next_if_eq(&'^');
    let read_member = |chars: &mut Chars<'_>| match chars.next()? {
        '\\' => read_escape(chars),
        '[' | ']' => None,
        c => Some(ClassMember::One(c)),
    };
    loop {
        let first = read_member(chars)?;
        if chars.next_if_eq(&'-').is_some() && chars.peek() != Some(&']') {
            let (ClassMember::One(low), ClassMember::One(high)) = (first, read_member(chars)?) else {
                return None;
            };
            (low <= high).then_some(())?;
        }
        if chars.next_if_eq(&']').is_some() {
            return Some(());
        }
    }
}

enum ClassMember {
    One(char),
    /// A class such as `\d`, which cannot be one end of a range.
    Many,
}

fn read_escape(chars: &mut Chars<'_>) -> Option<ClassMember> {
    Some(ClassMember::One(match chars.next()? {
        'd' | 'D' | 'w' | 'W' | 's' | 'S' => return Some(ClassMember::Many),
        't' => '\t',
        'n' => '\n',
        'v' => '\x0b',
        'f' => '\x0c',
        'r' => '\r',
        kind @ ('x' | 'u') => {
            let mut digits = 0..if kind == 'x' { 2 } else { 4 };
            char::from_u32(digits.try_fold(0, |code, _| Some(code * 16 + chars.next()?.to_digit(16)?))?)?
        }
        c if c.is_ascii_punctuation() || c == ' ' => c,
        _ => return None,
    }))
}
