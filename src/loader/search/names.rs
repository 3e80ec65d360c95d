//! Telling the names in a query from its plain words.

use crate::gate::Access;

/// Whether a word is written as only code would be: `get_issue` or `getIssue`, but not `iPhone`, `macOS`, `e-mail` or `CI/CD`.
pub(super) fn is_identifier(word: &str) -> bool {
    let first_part = word.chars().take_while(|c| c.is_lowercase()).count();
    let mut rest = word.chars().skip(first_part);
    let has_hump = rest.next().is_some_and(char::is_uppercase) && rest.next().is_some_and(char::is_lowercase);
    (word.contains('_') && !word.contains("://")) || (first_part >= 3 && has_hump)
}

/// Whether a word is `server/…` for a server that the model may know of.
pub(super) fn has_server(access: &Access<'_>, word: &str) -> bool {
    let Some((server, _)) = word.split_once('/') else { return false };
    let (tools, opening) = (access.tools(), format!("{server}/"));
    let start = tools.partition_point(|tool| tool.id().as_str() < opening.as_str());
    let mut own = tools.iter().enumerate().skip(start).take_while(|(_, tool)| tool.id().server() == server);
    own.any(|(at, _)| access.may_name(at))
}

/// Whether a word could be a name that stands out from plain words.
pub(super) fn looks_like_a_name(word: &str) -> bool {
    let has_hump = word.chars().zip(word.chars().skip(1)).any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    has_hump || word.contains(['_', '-', '/', '.', ':'])
}
