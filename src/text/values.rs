//! What the values in a text are, going by their shape alone: `notes.txt` is a file, though it does not say so.

/// A kind of value that can be told by how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueKind {
    /// `https://example.com/a` or `example.com`
    Url,
    /// `ann@example.com`
    Email,
    /// `notes.txt`
    FileName,
    /// `~/notes.txt`
    FilePath,
    /// `~/notes`
    Directory,
    /// `ABC-12`
    IssueKey,
    /// `owner/name` or `owner/name#12`
    Repository,
    /// `#news`
    Channel,
    /// `3f2a9c1`
    Commit,
}

/// The kind of each value in `text`, in order.
pub(crate) fn kinds(text: &str) -> impl Iterator<Item = ValueKind> {
    let is_separator =
        |c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\'' | '`' | '(' | ')' | '<' | ',' | ';');
    let is_plain = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
    text.split(is_separator).filter(move |word| !is_plain(word)).filter_map(kind_of)
}

fn kind_of(word: &str) -> Option<ValueKind> {
    let word = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
    let starts = |starts: [&str; 3]| starts.iter().any(|start| word.starts_with(start));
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
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    let has_extension = (2..=4).contains(&extension.len()) && all(extension, u8::is_ascii_lowercase);
    let is_path = starts(["/", "~/", "./"]);
    Some(match () {
        () if starts(["http://", "https://", "www."]) => ValueKind::Url,
        () if is_path && has_extension => ValueKind::FilePath,
        () if is_path => ValueKind::Directory,
        () if word.split_once('@').is_some_and(|(_, host)| host.contains('.')) => ValueKind::Email,
        () if matches!(extension, "com" | "org" | "net" | "io") => ValueKind::Url,
        () if has_extension => ValueKind::FileName,
        () if word.split_once('-').is_some_and(is_key) => ValueKind::IssueKey,
        () if before_mark.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b)) => {
            ValueKind::Repository
        }
        () if before_mark.is_empty() && is_name(after_mark) => ValueKind::Channel,
        () if is_hash && matches!(word.len(), 7 | 40) => ValueKind::Commit,
        () => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::ValueKind::*;
    use super::*;

    #[test]
    fn values_are_known_by_shape_through_punctuation() {
        let found = |text| kinds(text).collect::<Vec<_>>();
        assert_eq!(found("see (ABC-12), then tell #news."), [IssueKey, Channel]);
        assert_eq!(found("\"https://example.com/a\", example.org and ~/notes?"), [Url, Url, Directory]);
        assert_eq!(found("mail <ann@example.com> a.txt and ./b/c.md"), [Email, FileName, FilePath]);
        assert_eq!(found("acme/shop#12 at 3f2a9c1"), [Repository, Commit]);
        assert_eq!(found("a well-known fix for #12, e.g. 1234567 times"), []);
    }
}
