//! Respelling almost-JSON as JSON, where it has one meaning. Nothing is completed, so text that was cut off stays invalid.

use crate::json;

/// The one object or array that `text` holds, as JSON. The result may still be invalid.
pub(super) fn mend(text: &str) -> Option<String> {
    let text = without_fence(text.trim().trim_start_matches('\u{feff}'));
    let mut tokens = json::tokens(text).filter(|token| !token.trim_ascii().is_empty()).peekable();
    let (mut found, mut current, mut depth) = (None, String::new(), 0_usize);
    while let Some(token) = tokens.next() {
        let next = tokens.peek().copied();
        match token {
            "," if matches!(next, Some("}" | "]")) && !current.ends_with(['{', '[', ',']) => {}
            "{" | "[" | "}" | "]" | "," | ":" => current.push_str(token),
            _ if depth == 0 => return None,
            _ if token.starts_with(['"', '\'']) => push_string(&mut current, token)?,
            _ if next == Some(":") && token.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                current.extend(["\"", token, "\""]);
            }
            "True" => current.push_str("true "),
            "False" => current.push_str("false "),
            "None" => current.push_str("null "),
            // The space keeps `1 000` from becoming one number.
            _ => current.extend([token, " "]),
        }
        depth = match token {
            "{" | "[" => depth + 1,
            "}" | "]" => depth.checked_sub(1)?,
            _ => depth,
        };
        // Servers that join a stream's pieces wrongly put `{}` beside the arguments, or repeat them.
        if depth == 0 {
            let whole = std::mem::take(&mut current);
            match found.as_deref() {
                None | Some("{}") => found = Some(whole),
                Some(earlier) if earlier == whole || whole == "{}" => {}
                Some(_) => return None,
            }
        }
    }
    found.filter(|_| depth == 0)
}

fn without_fence(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

/// Writes a string in either kind of quotes, in which line breaks and tabs may be raw.
fn push_string(json: &mut String, token: &str) -> Option<()> {
    let mut chars = token.chars();
    let quote = chars.next()?;
    chars.next_back().filter(|last| *last == quote)?;
    // Where line breaks are raw, a backslash may be raw too, and `\n` may mean itself.
    let is_raw = token.contains(['\n', '\r', '\t']);
    json.push('"');
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next()? {
                '\'' if quote == '\'' => json.push('\''),
                // Python keeps this backslash, and JavaScript drops it.
                '/' if quote == '\'' => return None,
                escaped if is_raw && escaped != '"' => return None,
                escaped => json.extend(['\\', escaped]),
            },
            '"' | '\n' | '\r' | '\t' => json.extend(c.escape_default()),
            _ => json.push(c),
        }
    }
    json.push('"');
    Some(())
}
