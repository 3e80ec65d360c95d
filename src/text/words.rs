//! Cuts text into words, the same way for tools and for requests.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::english;
use crate::text;

/// Anything longer is a hash or encoded data.
const MAX_WORD_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A word that says something about the subject.
    Content,
    /// A function word, a pleasantry, a number or a single letter.
    Filler,
    /// The parts of a camelCase word written as one, after the parts themselves.
    Joined,
    /// Two neighbouring characters of a script whose words are not set off by spaces.
    Pair,
    /// One character of such a script.
    Character,
}

impl Kind {
    /// Whether such a word says something about the subject, in any script.
    pub fn is_content(self) -> bool {
        matches!(self, Self::Content | Self::Pair)
    }
}

/// Calls `visit` with each word of `text`, in lower case and without accents.
pub(crate) fn each(text: &str, mut visit: impl FnMut(&str, Kind)) {
    let text = if text.is_ascii() { Cow::from(text) } else { normalise(text).into() };
    for mut run in text.split(|c| !is_word_character(c)) {
        while let Some(unspaced) = run.chars().next().map(is_unspaced) {
            let (part, rest) = run.split_at(run.find(|c| is_unspaced(c) != unspaced).unwrap_or(run.len()));
            if unspaced {
                split_unspaced(part, &mut visit);
            } else {
                split_identifier(part, &mut visit);
            }
            run = rest;
        }
    }
}

fn kind_of(word: &str) -> Kind {
    let is_filler = word.len() < 2 || word.bytes().all(|b| b.is_ascii_digit()) || english::is_filler(word);
    if is_filler { Kind::Filler } else { Kind::Content }
}

/// The form under which a word from [`each`] is indexed. Its script chooses the stemmer.
pub(crate) fn stem(word: &str) -> Cow<'_, str> {
    let algorithm = match word.chars().next() {
        Some('a'..='z') if word.len() > 2 => Algorithm::English,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ => return word.into(),
    };
    match word {
        "ids" => "id".into(),
        _ => Stemmer::create(algorithm).stem(word),
    }
}

/// The stems of the words that say something about the subject, in order.
pub(crate) fn content_stems(text: &str) -> Vec<String> {
    filter_map(text, |word, kind| kind.is_content().then(|| stem(word).into_owned()))
}

/// Whether `c` belongs to a script in which spaces do not mark words. Korean has spaces, but
/// joins particles and endings to its words.
pub(crate) fn is_unspaced(c: char) -> bool {
    is_syllable(c)
        || matches!(c,
            '\u{e00}'..='\u{fff}' // Thai, Lao, Tibetan
            | '\u{1000}'..='\u{109f}' // Myanmar
            | '\u{1780}'..='\u{17ff}' // Khmer
            | '\u{3005}' | '\u{3040}'..='\u{30ff}') // kana
}

/// Han and Hangul, where one character can be a word.
fn is_syllable(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{323af}')
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))
}

/// Folds widths, ligatures and accents. Marks that are letters of their script stay.
fn normalise(text: &str) -> String {
    let is_accent = |c| matches!(c, '\u{300}'..='\u{36f}' | '\u{5b0}'..='\u{5bd}' | '\u{64b}'..='\u{652}');
    let is_selector = |c| matches!(c, '\u{fe00}'..='\u{fe0f}');
    let mut previous = ' ';
    let kept = text.nfkd().filter(|&c| {
        // Cyrillic `й` decomposes too, but is a letter of its own that the stemmer looks for.
        let is_short_i = matches!((std::mem::replace(&mut previous, c), c), ('и' | 'И', '\u{306}'));
        is_short_i || !(is_accent(c) || is_selector(c) || text::is_invisible(c))
    });
    kept.nfc().collect()
}

fn split_unspaced(run: &str, visit: &mut impl FnMut(&str, Kind)) {
    let mut previous = None;
    for (start, c) in run.char_indices() {
        let end = start + c.len_utf8();
        if let Some(pair) = previous.and_then(|previous| run.get(previous..end)) {
            visit(pair, Kind::Pair);
        }
        if let Some(character) = run.get(start..end).filter(|_| is_syllable(c)) {
            visit(character, Kind::Character);
        }
        previous = Some(start);
    }
}

/// `exportPDFReport` gives `export`, `pdf`, `report` and `exportpdfreport`.
fn split_identifier(run: &str, visit: &mut impl FnMut(&str, Kind)) {
    if run.len() > MAX_WORD_BYTES {
        return;
    }
    let mut rest = run;
    while !rest.is_empty() {
        let mut cuts = rest.char_indices().skip(1).map(|(at, _)| rest.split_at(at));
        let (part, after) = cuts.find(|(part, after)| starts_part(part, after)).unwrap_or((rest, ""));
        let word = lower(part);
        visit(&word, kind_of(&word));
        if after.is_empty() && part != run {
            visit(&lower(run), Kind::Joined);
        }
        rest = after;
    }
}

/// Whether a new part of an identifier starts with `rest`, after `part`.
fn starts_part(part: &str, rest: &str) -> bool {
    let mut rest = rest.chars();
    let (Some(previous), Some(c)) = (part.chars().next_back(), rest.next()) else { return false };
    if c.is_numeric() {
        // `s3`, `k8s` and `ec2` are words, where `report2024` is two.
        return previous.is_alphabetic() && part.len() > 2;
    }
    if !c.is_uppercase() {
        return false;
    }
    match rest.next() {
        _ if previous.is_lowercase() => true,
        // The plural of an acronym, as in `listURLsFor`.
        Some('s') => rest.next().is_some_and(char::is_lowercase),
        next => next.is_some_and(char::is_lowercase),
    }
}

fn lower(word: &str) -> Cow<'_, str> {
    let is_lower = word.bytes().all(|byte| byte.is_ascii_lowercase());
    if is_lower { word.into() } else { word.to_lowercase().replace('ß', "ss").into() }
}

/// What `pick` makes of the words that [`each`] finds, in order.
pub(crate) fn filter_map<T>(text: &str, mut pick: impl FnMut(&str, Kind) -> Option<T>) -> Vec<T> {
    let mut picked = Vec::new();
    each(text, |word, kind| picked.extend(pick(word, kind)));
    picked
}

/// Whether `test` accepts any of the words that [`each`] finds.
pub(crate) fn any(text: &str, test: impl Fn(&str, Kind) -> bool) -> bool {
    let mut found = false;
    each(text, |word, kind| found |= test(word, kind));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> String {
        filter_map(text, |word, _| Some(word.to_owned())).join(" ")
    }

    #[test]
    fn identifiers_split_at_case_and_punctuation() {
        assert_eq!(words("exportPDFReport"), "export pdf report exportpdfreport");
        assert_eq!(words("export_csv-rows.v2"), "export csv rows v2");
        assert_eq!(words("listURLs S3Bucket k8s"), "list urls listurls s3 bucket s3bucket k8s");
    }

    #[test]
    fn accents_widths_and_composition_make_no_difference() {
        assert_eq!(words("Café cafe\u{301} ＣＡＦＥ ca\u{ad}fe"), "cafe cafe cafe cafe");
        assert_eq!(words("Straße"), words("STRASSE"));
        assert_eq!(words("\u{1102}\u{1161}\u{11af}\u{110a}\u{1175}"), words("날씨"));
    }

    #[test]
    fn scripts_without_spaces_give_pairs_of_characters() {
        assert_eq!(words("查天气API"), "查 查天 天 天气 气 api");
        assert_eq!(words("メール"), "メー ール");
    }

    #[test]
    fn marks_that_are_letters_stay_in_their_word() {
        assert_eq!(words("हिन्दी मौसम"), "हिन्दी मौसम");
    }

    #[test]
    fn inflections_share_a_stem() {
        assert_eq!(stem("deleting"), stem("deletes"));
        assert_eq!(stem("погоду"), stem("погода"));
        assert_eq!(stem(&words("Новый")), stem("новая"));
    }

    #[test]
    fn stemming_any_word_leaves_some_of_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for letters in ["aeiysdlngé9", "аеийсяьвнтыюz", "الوبكنتهمةيفسأx"] {
            let letters: Vec<_> = letters.chars().collect();
            for _ in 0..5000 {
                let word: String =
                    (0..random.usize(1..9)).map(|_| letters[random.usize(..letters.len())]).collect();
                assert!(!stem(&word).is_empty(), "{word}");
            }
        }
    }
}
