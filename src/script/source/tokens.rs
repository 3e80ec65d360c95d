//! Just enough of JavaScript's lexical grammar to tell code from strings and comments.
//!
//! It guesses whether a slash starts a regular expression. A rewrite that rests on a wrong guess fails to parse,
//! and is dropped.

/// Keywords that cannot end an expression.
const BEFORE_OPERAND: [&str; 13] = [
    "await",
    "case",
    "delete",
    "do",
    "else",
    "in",
    "instanceof",
    "new",
    "of",
    "return",
    "throw",
    "typeof",
    "void",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A name, keyword or number.
    Word,
    /// A string, a regular expression, or a piece of a template.
    Literal,
    /// One character of an operator, or a bracket.
    Mark,
    Comment,
    Space,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
    /// How many brackets are around the token. A bracket is not inside itself.
    pub depth: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_code(&self) -> bool {
        !matches!(self.kind, TokenKind::Comment | TokenKind::Space)
    }

    pub fn can_end_expression(&self) -> bool {
        match self.kind {
            TokenKind::Word => !BEFORE_OPERAND.contains(&self.text),
            TokenKind::Literal => !self.text.ends_with("${"),
            _ => matches!(self.text, ")" | "]" | "}"),
        }
    }
}

pub(super) fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

/// The tokens of a text. Joined, they are that text.
#[derive(Default)]
pub(super) struct Tokens<'a> {
    rest: &'a str,
    position: usize,
    /// For each open bracket, whether it is a template's `${`.
    open: Vec<bool>,
    expects_operand: bool,
    has_escaped_whitespace: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(code: &'a str) -> Self {
        Self { rest: code, expects_operand: true, ..Self::default() }
    }

    /// Takes `\n`, `\r` and `\t` outside literals for the whitespace that they stand for.
    pub fn with_escaped_whitespace(code: &'a str) -> Self {
        Self { has_escaped_whitespace: true, ..Self::new(code) }
    }

    /// The kind and length of the token that starts with `first`.
    fn measure(&self, first: char) -> (TokenKind, usize) {
        let rest = self.rest;
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let is_escape = |text: &str, escape| self.has_escaped_whitespace && text.starts_with(escape);
        match first {
            '/' if rest.starts_with("//") => {
                let ends_line = |&(at, c): &(usize, char)| c == '\n' || is_escape(rest.split_at(at).1, "\\n");
                (TokenKind::Comment, rest.char_indices().find(ends_line).map_or(rest.len(), |(at, _)| at))
            }
            '/' if rest.starts_with("/*") => {
                (TokenKind::Comment, rest.split_at(2).1.find("*/").map_or(rest.len(), |at| at + 4))
            }
            '/' if self.expects_operand => (TokenKind::Literal, literal_length(rest, b'/')),
            '"' | '\'' | '`' => (TokenKind::Literal, literal_length(rest, first as u8)),
            '}' if self.open.last() == Some(&true) => (TokenKind::Literal, literal_length(rest, b'`')),
            '\\' if ["\\n", "\\r", "\\t"].into_iter().any(|escape| is_escape(rest, escape)) => {
                (TokenKind::Space, 2)
            }
            _ if first.is_whitespace() => (TokenKind::Space, run(char::is_whitespace)),
            _ if is_word_part(first) => (TokenKind::Word, run(is_word_part)),
            _ => (TokenKind::Mark, first.len_utf8()),
        }
    }
}

/// The length of the literal that starts `text`, through its closing `quote` or a template's `${`.
fn literal_length(text: &str, quote: u8) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1).peekable();
    let mut in_class = false;
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'[' | b']' if quote == b'/' => in_class = byte == b'[',
            b'$' if quote == b'`' && bytes.next_if(|&(_, next)| next == b'{').is_some() => return at + 2,
            b'\n' if quote != b'`' => return at,
            _ if byte == quote && !in_class => return at + 1,
            _ => {}
        }
    }
    text.len()
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let (kind, length) = self.measure(self.rest.chars().next()?);
        let (text, rest) = self.rest.split_at_checked(length)?;
        if text.starts_with([')', ']', '}']) {
            self.open.pop();
        }
        let token = Token { kind, text, start: self.position, depth: self.open.len() };
        match kind {
            TokenKind::Mark if matches!(text, "(" | "[" | "{") => self.open.push(false),
            TokenKind::Literal if text.ends_with("${") => self.open.push(true),
            _ => {}
        }
        if token.is_code() {
            self.expects_operand = text == "}" || !token.can_end_expression();
        }
        (self.rest, self.position) = (rest, token.end());
        Some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_the_sum_of_its_tokens() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces =
            ["/", "*", "\\", "n", "\n", "`", "${", "}", "[", "]", "'", "\"", "é", " ", "(", "return"];
        for _ in 0..5_000 {
            let code: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            for tokens in [Tokens::new(&code), Tokens::with_escaped_whitespace(&code)] {
                assert_eq!(tokens.map(|token| token.text).collect::<String>(), code);
            }
        }
    }
}
