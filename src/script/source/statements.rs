//! Splitting a script into its top-level statements, also where it leaves out semicolons.

use std::ops::Range;

use super::tokens::{Token, TokenKind, Tokens};

/// Words that start a statement which a closing brace can end.
const BLOCKS: [&str; 9] = ["class", "do", "for", "function", "if", "switch", "try", "while", "with"];
/// Words that are followed by a condition in parentheses, and then by a body.
const CONDITIONS: [&str; 5] = ["await", "for", "if", "while", "with"];
/// Words that carry on the statement before them.
const CONTINUATIONS: [&str; 6] = ["catch", "else", "finally", "from", "in", "instanceof"];
const VARIABLES: [&str; 3] = ["const", "let", "var"];
const OTHER_STATEMENTS: [&str; 5] = ["break", "continue", "import", "return", "throw"];

/// A statement, as its tokens outside any brackets and without its semicolon.
pub(super) struct Statement<'a>(pub Vec<Token<'a>>);

pub(super) fn statements(code: &str) -> Vec<Statement<'_>> {
    let mut all = Vec::new();
    let mut current = Statement(Vec::new());
    let mut is_new_line = false;
    for token in Tokens::new(code).filter(|token| token.depth == 0) {
        if !token.is_code() {
            is_new_line |= token.text.contains('\n');
            continue;
        }
        if token.text == ";" || current.ends_before(&token, is_new_line) {
            all.push(std::mem::replace(&mut current, Statement(Vec::new())));
        }
        current.0.extend((token.text != ";").then_some(token));
        is_new_line = false;
    }
    all.push(current);
    all.retain(|statement| !statement.0.is_empty());
    all
}

impl<'a> Statement<'a> {
    fn ends_before(&self, next: &Token<'_>, is_new_line: bool) -> bool {
        let awaits_body = match self.0.as_slice() {
            [keyword, .., before, _, close] if before.text == "await" => {
                keyword.text == "for" && close.text == ")"
            }
            [.., keyword, _, close] => CONDITIONS.contains(&keyword.text) && close.text == ")",
            _ => false,
        };
        let Some(last) = self.0.last().filter(|_| !awaits_body && !CONTINUATIONS.contains(&next.text)) else {
            return false;
        };
        let starts_operand = next.kind == TokenKind::Word || next.text.starts_with(['"', '\'']);
        (last.text == "}" && self.is_block()) || (is_new_line && last.can_end_expression() && starts_operand)
    }

    pub fn span(&self) -> Range<usize> {
        self.0.first().map_or(0, |token| token.start)..self.0.last().map_or(0, Token::end)
    }

    /// The tokens' texts, after any words that only qualify what follows.
    fn words(&self) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .map(|token| token.text)
            .skip_while(|word| matches!(*word, "export" | "default" | "async"))
    }

    fn starts_with(&self, words: &[&str]) -> bool {
        self.words().next().is_some_and(|first| words.contains(&first))
    }

    fn is_block(&self) -> bool {
        let is_function_expression = self.words().take(2).eq(["function", "("]);
        self.starts_with(&BLOCKS) && !is_function_expression
    }

    pub fn is_expression(&self) -> bool {
        !self.is_block()
            && ![&VARIABLES[..], &OTHER_STATEMENTS, &CONTINUATIONS]
                .into_iter()
                .any(|words| self.starts_with(words))
    }

    /// Whether the statement only gives something a name, or is a directive such as `"use strict"`.
    pub fn is_declaration(&self) -> bool {
        self.starts_with(&VARIABLES)
            || self.starts_with(&["class", "function", "'use strict'", "\"use strict\""])
    }

    /// The name in `function name() {}` or `const name = () => {}`.
    pub fn function_name(&self) -> Option<&'a str> {
        let words: Vec<_> = self.words().filter(|word| *word != "async").take(8).collect();
        match *words.as_slice() {
            ["function", name, "(", ..] => Some(name),
            [_, name, "=", "function", "(", ")", "{", "}"]
            | [_, name, "=", "(", ")", "=", ">", ..]
            | [_, name, "=", _, "=", ">", ..]
                if self.starts_with(&VARIABLES) =>
            {
                Some(name)
            }
            _ => None,
        }
    }
}
