//! Blocks such as `<status>…</status>`, in which hosts add reminders and editor context to the user's words.

/// `text` without the tagged blocks at its start and its end.
pub(crate) fn without_outer_blocks(text: &str) -> &str {
    // Each try can read the whole text, so their number is bounded.
    const BLOCKS: usize = 16;
    let mut rest = text.trim();
    for _ in 0..BLOCKS {
        match after_first_block(rest).or_else(|| before_last_block(rest)) {
            Some(shorter) => rest = shorter.trim(),
            None => break,
        }
    }
    rest
}

/// Whether `text` is nothing but tagged blocks.
pub(crate) fn is_only_blocks(text: &str) -> bool {
    text.trim_start().starts_with('<') && without_outer_blocks(text).is_empty()
}

fn after_first_block(text: &str) -> Option<&str> {
    let name =
        text.strip_prefix('<')?.split(|c: char| !is_in_name(c)).next().filter(|name| !name.is_empty())?;
    Some(text.split_once(&format!("</{name}>"))?.1)
}

fn before_last_block(text: &str) -> Option<&str> {
    let (before, name) =
        text.strip_suffix('>')?.rsplit_once("</").filter(|(_, name)| name.chars().all(is_in_name))?;
    let opens = |(at, opening): &(usize, &str)| {
        before.get(at + opening.len()..).is_some_and(|rest| !rest.starts_with(is_in_name))
    };
    let (start, _) = before.rmatch_indices(&format!("<{name}")).find(opens)?;
    before.get(..start)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | ':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_go_only_from_the_ends() {
        assert_eq!(
            without_outer_blocks("<a x='1'>one</a>\nSay <b>hi</b> now <ctx><ctx2/></ctx> "),
            "Say <b>hi</b> now"
        );
        assert!(is_only_blocks(" <status>Mode: normal</status>\n<time>noon</time>"));
        assert!(
            ["", "<3 you", "<a>open", "<a>x</a> and more", "1 </a>"].iter().all(|text| !is_only_blocks(text))
        );
    }
}
