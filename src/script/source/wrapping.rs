//! Taking a script out of what models put around it: a Markdown fence, tags, quotes or prose.

use serde_json::Value;

use super::tokens::{TokenKind, Tokens};
use crate::json::Fields;

const FENCES: [&str; 2] = ["```", "~~~"];
const LANGUAGES: [&str; 2] = ["javascript", "js"];
/// Enough for a fence inside tags inside quotes.
const MAX_LAYERS: usize = 3;

/// `code` without the layers that enclose all of it. None of them is a script that would do anything.
pub(super) fn unwrapped(code: &str) -> Result<String, String> {
    let mut code = code.trim_start_matches('\u{feff}').to_owned();
    for _ in 0..MAX_LAYERS {
        let inner = unfenced(&code)?.or_else(|| untagged(&code)).or_else(|| without_heading(&code));
        let Some(inner) = inner.map(str::to_owned).or_else(|| unquoted(&code)) else { break };
        code = inner;
    }
    Ok(code)
}

/// What is inside the fence that starts `code`. Its lines keep their numbers.
fn unfenced(code: &str) -> Result<Option<&str>, String> {
    let code = code.trim();
    let Some(mark) = FENCES.into_iter().find(|mark| code.starts_with(mark)) else { return Ok(None) };
    let opened = code.trim_start_matches(|c| mark.contains(c));
    let after_language = opened.trim_start_matches(' ').trim_start_matches(char::is_alphanumeric);
    let has_own_line = after_language.trim_start_matches(' ').starts_with(['\r', '\n', '\\']);
    let body = if has_own_line { after_language } else { opened };
    let fence = code.strip_suffix(opened).unwrap_or(mark);
    match body.split_once(&format!("\n{fence}")) {
        Some((_, after)) if after.contains(&format!("\n{fence}")) => {
            Err("it has several fenced blocks. Send one script, without a fence.".into())
        }
        Some((script, _prose)) => Ok(Some(script)),
        None => Ok(Some(body.trim_end_matches("\\n").strip_suffix(fence).unwrap_or(body))),
    }
}

/// The script in a text that has prose before its one fenced block.
pub(super) fn only_fenced_block(text: &str) -> Option<String> {
    let start = FENCES.into_iter().filter_map(|mark| text.find(&format!("\n{mark}"))).min()?;
    let (prose, block) = text.split_at_checked(start + 1)?;
    Some("\n".repeat(prose.matches('\n').count()) + unfenced(block).ok()??)
}

/// What is inside `<script>…</script>`, any other pair of tags, or a CDATA section.
fn untagged(code: &str) -> Option<&str> {
    let code = code.trim();
    if let Some(section) = code.strip_prefix("<![CDATA[") {
        return section.strip_suffix("]]>");
    }
    let (tag, rest) = code.strip_prefix('<')?.split_once('>')?;
    rest.strip_suffix(&format!("</{}>", tag.split_whitespace().next()?))
}

/// `code` without a first line that is a shebang, or the name of the language from a fence that was cut off.
fn without_heading(code: &str) -> Option<&str> {
    let (first, rest) = code.split_at_checked(code.find('\n')?)?;
    let is_language = LANGUAGES.iter().any(|language| first.trim().eq_ignore_ascii_case(language));
    (is_language || first.starts_with("#!")).then_some(rest)
}

/// The text of a script that is one string, or that repeats the `{"code": …}` of its call.
fn unquoted(code: &str) -> Option<String> {
    let code = code.trim();
    // A large object would take many times its length once parsed.
    let is_small_object = || Tokens::new(code).filter(|token| token.is_code()).nth(32).is_none();
    if code.starts_with('{') && is_small_object() {
        return serde_json::from_str::<Value>(code).ok()?.text("code").map(str::to_owned);
    }
    Tokens::new(code).next().filter(|token| token.kind == TokenKind::Literal && token.text == code)?;
    let inner =
        ['"', '\'', '`'].into_iter().find_map(|quote| code.strip_prefix(quote)?.strip_suffix(quote))?;
    Some(serde_json::from_str(code).unwrap_or_else(|_| inner.to_owned()))
}
