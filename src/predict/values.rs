//! What the values in a text are, going by their shape alone.

/// The words by which definitions ask for the kinds of value that `text` has, each kind once.
pub(super) fn kinds(text: &str) -> String {
    let is_separator =
        |c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\'' | '`' | '(' | ')' | ',' | ';');
    let mut kinds: Vec<_> = text.split(is_separator).filter_map(kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    kinds.join(" ")
}

fn kind(word: &str) -> Option<&'static str> {
    let word = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
    let all = |text: &str, test: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(test);
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_lowercase())
            && all(text, |b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_'))
    };
    let is_key = |(project, number): (&str, &str)| {
        project.len() > 1 && all(project, u8::is_ascii_uppercase) && all(number, u8::is_ascii_digit)
    };
    let is_hash = all(word, u8::is_ascii_hexdigit)
        && !all(word, u8::is_ascii_digit)
        && !all(word, u8::is_ascii_alphabetic);
    let (before_mark, after_mark) = word.split_once('#').unwrap_or((word, ""));
    Some(match word {
        _ if ["http://", "https://", "www."].iter().any(|start| word.starts_with(start)) => "url",
        _ if ["/", "~/", "./"].iter().any(|start| word.starts_with(start)) => "path",
        _ if word.split_once('-').is_some_and(is_key) => "issue key",
        _ if before_mark.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b)) => "owner repo",
        _ if before_mark.is_empty() && is_name(after_mark) => "channel",
        _ if word.split_once('@').is_some_and(|(_, host)| host.contains('.')) => "email",
        _ if is_hash && matches!(word.len(), 7 | 40) => "commit sha",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_known_by_shape_through_punctuation() {
        assert_eq!(kinds("see (ABC-12), then tell #news."), "channel issue key");
        assert_eq!(kinds("\"https://example.com/a\" and ~/notes?"), "path url");
        assert_eq!(kinds("a well-known fix for #12, 1234567 times"), "");
    }
}
