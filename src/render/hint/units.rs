//! The unit and the scale that a description gives a number.

use super::{LEFT_OUT, ends_with_words, is_negated, words};

/// Without a final `s`, in lower case.
#[rustfmt::skip]
const UNITS: &[&str] = &[
    "nanosecond", "microsecond", "millisecond", "m", "sec", "second", "minute", "hour", "day", "week", "month", "year",
    "mm", "cm", "km", "millimeter", "centimeter", "meter", "kilometer", "millimetre", "centimetre", "metre", "kilometre",
    "inch", "inche", "feet", "yard", "mile", "mph", "kph", "knot", "pixel", "px", "point", "degree", "radian",
    "mg", "kg", "milligram", "gram", "kilogram", "ounce", "pound", "lb", "ton", "tonne", "ml", "liter", "litre", "gallon",
    "bit", "byte", "kb", "mb", "gb", "kib", "mib", "gib", "kilobyte", "megabyte", "gigabyte", "percent", "basis",
    "celsiu", "fahrenheit", "kelvin", "hz", "hertz", "watt", "volt", "kwh", "psi", "bpm", "calorie",
    "cent", "dollar", "euro", "pence", "usd", "eur", "gbp", "jpy", "cny", "satoshi", "wei", "square", "cubic",
];
const UNIT_FOLLOWS: [&str; 3] = ["in", "number of", "how many"];
/// A clause with one of these speaks of what the server does with the number.
const SERVER_SIDE: [&str; 6] = ["converted", "stored", "internally", "returned", "reported", "displayed"];

/// The unit in "in seconds" or "(ms)". It is [`LEFT_OUT`] if the description gives several, or gives one for something else.
pub(super) fn unit(description: &str) -> Option<&str> {
    let mut units = Vec::new();
    let mut is_clear = true;
    for at in [0].into_iter().chain(description.match_indices([' ', '(']).map(|(at, _)| at + 1)) {
        let (before, rest) = description.split_at(at);
        let follows_cue =
            at == 0 || (before.ends_with(' ') && UNIT_FOLLOWS.iter().any(|cue| ends_with_words(before, cue)));
        if !follows_cue && !before.ends_with('(') {
            continue;
        }
        let clause = rest.split([',', ';', '.', '(', ')', '\n']).next().unwrap_or(rest).trim_end();
        // At the start, only a plural is a unit: "Seconds to wait", but not "Second operand".
        let unit = leading_unit(clause)
            .filter(|unit| if follows_cue { at > 0 || unit.ends_with('s') } else { *unit == clause });
        let Some(unit) = unit.or_else(|| unknown_unit(before, clause)) else { continue };
        let own_clause = before.rsplit([',', ';', '.', '(']).next().unwrap_or(before);
        let has_rival = clause.split_at(unit.len()).1.strip_prefix(" or ").and_then(leading_unit).is_some();
        if words(own_clause).any(|word| SERVER_SIDE.contains(&word.as_str())) || is_negated(before) {
            is_clear &= !units.is_empty();
        } else {
            is_clear &= !has_rival;
            units.push(unit);
        }
    }
    let all_agree = units.windows(2).all(|pair| pair[0].eq_ignore_ascii_case(pair[1]));
    if is_clear && all_agree { units.first().copied() } else { Some(LEFT_OUT) }
}

/// The words of a unit that `text` starts with, such as "km/h" or "miles per hour".
fn leading_unit(text: &str) -> Option<&str> {
    let is_unit = |word: &str| {
        let first = word.split('/').next().unwrap_or(word).to_lowercase();
        UNITS.contains(&first.strip_suffix('s').unwrap_or(&first))
    };
    let mut is_after_per = false;
    let belongs =
        |word: &&str| std::mem::replace(&mut is_after_per, *word == "per") || is_after_per || is_unit(word);
    let length: usize = text.split(' ').take_while(belongs).map(|word| word.len() + 1).sum();
    // A hint has no quotes, so it must hold nothing that could end it.
    let is_plain = |unit: &str| unit.chars().all(|c| c.is_alphanumeric() || " /".contains(c));
    text.get(..length.checked_sub(1)?).filter(|unit| !unit.starts_with("per ") && is_plain(unit))
}

/// A plural that ends the first clause after "in", as in "The depth in fathoms". In a count it says where things are.
fn unknown_unit<'a>(before: &str, clause: &'a str) -> Option<&'a str> {
    let is_plural = clause.ends_with('s')
        && !clause.ends_with("ss")
        && clause.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_measure = !before.contains(['.', ',', '('])
        && !words(before).any(|word| matches!(word.as_str(), "number" | "many" | "count"));
    (is_plural && is_measure && before.ends_with(" in ")).then_some(clause)
}

/// The bounds in "between 0 and 1", "from 1 to 5" or "(0-255)".
pub(super) fn range(description: &str) -> Option<String> {
    let forms = [("between ", " and "), ("from ", " to "), ("(", " to "), ("(", "-")];
    forms.into_iter().find_map(|(opening, separator)| {
        let (before, rest) = description.split_once(opening)?;
        let low = leading_number(rest)?;
        let rest = rest.strip_prefix(low)?;
        let rest =
            rest.strip_prefix(" (").and_then(|gloss| gloss.split_once(')')).map_or(rest, |(_, rest)| rest);
        let high = leading_number(rest.strip_prefix(separator)?)?;
        (!is_negated(before) && !before.contains(". ")).then(|| format!("{low} to {high}"))
    })
}

fn leading_number(text: &str) -> Option<&str> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let after = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix(after)?.trim_end_matches('.');
    // A comma inside a number would cut it short.
    let after_comma = text.strip_prefix(number)?.strip_prefix(',');
    let is_cut = after_comma.is_some_and(|rest| rest.starts_with(char::is_numeric));
    (number.parse::<f64>().is_ok() && !is_cut).then_some(number)
}
