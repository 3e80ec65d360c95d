//! Others' text inside a comment, docstring or string, where it must stay.

use crate::text;

/// Prose with `\n` as its only line break, which can neither close a tag nor open one of ours.
/// Any other `<` stays, since descriptions use it in query syntax that the model has to copy.
fn prose(raw: &str) -> String {
    let breaks = ['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];
    let plain = text::visible(raw).replace("\r\n", "\n").replace(breaks, "\n");
    let mut pieces = plain.trim().split('<');
    let mut safe = pieces.next().expect("a split has a first piece").to_owned();
    for piece in pieces {
        let next = piece.trim_start_matches(|c: char| !c.is_ascii_graphic());
        let is_tag = next.starts_with('/') || text::head(next, 4).eq_ignore_ascii_case("tool");
        safe.push(if is_tag { '‹' } else { '<' });
        safe.push_str(piece);
    }
    safe
}

/// A TypeScript comment and the `separator` after it, or nothing if there is nothing to say.
pub(super) fn block_comment(raw: &str, separator: &str) -> String {
    let body = prose(raw).replace("*/", "*\\/");
    if raw.is_empty() { String::new() } else { format!("/** {body} */{separator}") }
}

/// A Python comment for the end of a line, or nothing if there is nothing to say.
pub(super) fn line_comment(raw: &str) -> String {
    let line = prose(raw).replace('\n', " ");
    if line.is_empty() { line } else { format!("  # {line}") }
}

/// A Python docstring. It is raw if it has a backslash, so that patterns read as they were written.
pub(super) fn docstring(raw: &str) -> String {
    let mut body = prose(raw).replace(r#"""""#, r#"""\""#);
    if body.ends_with(['"', '\\']) {
        body.push(' ');
    }
    let prefix = if body.contains('\\') { "r" } else { "" };
    format!(r#"{prefix}"""{body}""""#)
}

/// A Python string with exactly this value. JSON will not do, since Python does not join surrogate pairs.
pub(super) fn python_string(value: &str) -> String {
    let mut literal = String::from('"');
    for c in value.chars() {
        match c {
            '"' | '\\' => literal.extend(['\\', c]),
            _ if c == '<' || text::is_invisible(c) || (c.is_whitespace() && c != ' ') => {
                literal.push_str(&match u32::from(c) {
                    code @ ..=0xff => format!("\\x{code:02x}"),
                    code => format!("\\U{code:08x}"),
                });
            }
            _ => literal.push(c),
        }
    }
    literal + "\""
}
