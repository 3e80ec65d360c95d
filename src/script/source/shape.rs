//! Finding the result in a script that was written for another runner: as a module, as one function that the
//! runner should call, or for a console that shows the last value.

use std::collections::HashMap;
use std::ops::Range;

use super::statements::{Statement, statements};
use super::tokens::{TokenKind, Tokens, is_word_part};
use super::tool_names;

/// The function to which a rewritten script passes its last value. Unlike `return`, a call in the wrong place
/// cannot change what the script does.
pub(in crate::script) const KEEP_LAST: &str = "__keepLast";
/// A longer script runs as written, which bounds the memory for its tokens.
const MAX_BYTES: usize = 256 << 10;

/// A script that is ready to parse. Its lines have kept their numbers.
pub(in crate::script) struct Shape {
    pub code: String,
    pub is_as_written: bool,
    /// Whether the last value is clearly meant as the result, like that of `main()` and unlike that of `list.push(1)`.
    pub ends_with_answer: bool,
    /// A function that uses tools, and that nothing in the script refers to.
    pub uncalled: Option<String>,
}

impl Shape {
    /// The forms of `code` to try in turn. The last is `code` itself.
    pub fn candidates(code: &str) -> impl Iterator<Item = Self> {
        let as_written =
            Self { code: code.to_owned(), is_as_written: true, ends_with_answer: false, uncalled: None };
        let rewritten = (code.len() <= MAX_BYTES).then(|| Self::keeping_last(without_module_syntax(code)));
        rewritten.into_iter().chain([as_written])
    }

    fn keeping_last(code: String) -> Self {
        let statements = statements(&code);
        let unused = unused_functions(&code, &statements);
        let uses_tools = |statement: &Statement<'_>| {
            code.get(statement.span()).is_some_and(|text| tool_names(text).next().is_some())
        };
        let uncalled =
            unused.iter().find(|(_, statement)| uses_tools(statement)).map(|(name, _)| (*name).to_owned());
        let entry = match unused.as_slice() {
            [(only, _)] => Some(*only),
            several => several.iter().map(|(name, _)| *name).find(|name| *name == "main"),
        };
        let mut rewritten = code.clone();
        let mut ends_with_answer = false;
        if let Some(entry) = entry
            && statements.iter().all(Statement::is_declaration)
            && !is_called_in_comment(&code, entry)
        {
            ends_with_answer = true;
            rewritten += &format!("\n;{KEEP_LAST}({entry})");
        } else if let Some(last) = statements.last().filter(|last| last.is_expression()) {
            ends_with_answer = is_answer(last, &statements);
            rewritten.insert_str(last.span().end, "))");
            rewritten.insert_str(last.span().start, &format!("{KEEP_LAST}(("));
        }
        Self { code: rewritten, is_as_written: false, ends_with_answer, uncalled }
    }
}

/// The top-level functions whose names occur nowhere else.
fn unused_functions<'a, 's>(
    code: &str,
    statements: &'s [Statement<'a>],
) -> Vec<(&'a str, &'s Statement<'a>)> {
    let mut mentions = HashMap::<_, usize>::new();
    for word in Tokens::new(code).filter(|token| token.kind == TokenKind::Word) {
        *mentions.entry(word.text).or_default() += 1;
    }
    let functions = statements.iter().filter_map(|statement| Some((statement.function_name()?, statement)));
    functions.filter(|(name, _)| mentions.get(name) == Some(&1)).collect()
}

/// A call that was commented out is one that the model chose not to make.
fn is_called_in_comment(code: &str, name: &str) -> bool {
    let call = format!("{name}(");
    Tokens::new(code).any(|token| token.kind == TokenKind::Comment && token.text.contains(&call))
}

/// Whether an expression is or calls a function of the script's own, or else calls and assigns nothing.
fn is_answer(expression: &Statement<'_>, statements: &[Statement<'_>]) -> bool {
    let mut words = expression.0.iter().map(|token| token.text).skip_while(|word| *word == "await");
    let Some(first) = words.next() else { return false };
    matches!(first, "(" | "async" | "function" | "JSON")
        || statements.iter().any(|statement| statement.function_name() == Some(first))
        || (first != "delete" && !words.any(|word| matches!(word, "(" | "=" | "+" | "-")))
}

/// `code` without the words that export its functions, or import tools that are global here.
fn without_module_syntax(code: &str) -> String {
    let mut plain = code.to_owned();
    // With more than one `exports`, it is unclear which is the script, or the name is a variable of the script's.
    let exports_once = Tokens::new(code).filter(|token| token.text == "exports").count() == 1;
    for span in
        statements(code).iter().rev().filter_map(|statement| module_syntax(code, statement, exports_once))
    {
        let removed = code.get(span.clone()).unwrap_or_default();
        // The semicolon keeps what follows from joining the statement before.
        plain.replace_range(span, &format!(";{}", "\n".repeat(removed.matches('\n').count())));
    }
    plain
}

fn module_syntax(code: &str, statement: &Statement<'_>, exports_once: bool) -> Option<Range<usize>> {
    let words: Vec<_> = statement.0.iter().map(|token| token.text).collect();
    let span = statement.span();
    let inside_braces = || Some(code.get(span.clone())?.split_once('{')?.1.rsplit_once('}')?.0);
    let names =
        || inside_braces().unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty());
    let length = match words.as_slice() {
        ["import", "{", "}", "from", _]
            if names().all(|name| tool_names(name).any(|(tool, _)| tool == name)) =>
        {
            5
        }
        ["export", "{", "}"] => 3,
        ["export", "default", ..] => 2,
        ["export", ..] => 1,
        _ if !exports_once => return None,
        ["module", ".", "exports", "=", "{", "}"] if names().all(|name| name.chars().all(is_word_part)) => 6,
        ["module", ".", "exports", ".", _, "=", ..] => 6,
        ["module", ".", "exports", "=", ..] | ["exports", ".", _, "=", ..] => 4,
        _ => return None,
    };
    Some(span.start..statement.0.get(length - 1)?.end())
}
