//! Regular expressions for OpenAI, which rejects a whole request over one that it cannot compile.

use regex_syntax::ast::LiteralKind::{self, HexBrace, HexFixed, Special};
use regex_syntax::ast::RepetitionRange::{AtLeast, Bounded, Exactly};
use regex_syntax::ast::{AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, Literal, RepetitionKind};
use regex_syntax::ast::{HexLiteralKind::UnicodeLong, SpecialLiteralKind::Bell, parse::Parser};
use serde_json::{Map, Value};

use super::add_note;
use crate::registry::schema;

/// A longer pattern is not parsed, since its tree takes about a hundred times its length.
const PLAIN_BYTES: usize = 16 << 10;
const MOST_REPEATS: u32 = 65_535;

/// Moves a pattern that is not [plain](is_plain) into the description.
pub(super) fn describe_unusual(keywords: &mut Map<String, Value>) {
    // Without its pattern, a condition or an exclusion would match more, and so the schema would admit less.
    for (test, dependants) in [("not", &[][..]), ("if", &["then", "else"])] {
        let mut has_unusual = false;
        if let Some(inner) = keywords.get_mut(test) {
            schema::edit_each(inner, &mut |inner| has_unusual |= unusual(inner).next().is_some());
        }
        keywords.retain(|key, _| !has_unusual || (key != test && !dependants.contains(&key.as_str())));
    }
    let mut found: Vec<_> =
        unusual(keywords).map(|(is_name, pattern)| (is_name, pattern.to_owned())).collect();
    found.sort();
    for (is_name, pattern) in found {
        if is_name {
            if let Some(Value::Object(named)) = keywords.get_mut("patternProperties") {
                named.retain(|name, _| *name != pattern);
            }
            keywords.retain(|key, _| key != "additionalProperties" && key != "unevaluatedProperties");
            add_note(keywords, &format!("Also takes keys that match the pattern {pattern}"));
        } else {
            keywords.retain(|key, _| key != "pattern");
            add_note(keywords, &format!("Must match the pattern {pattern}"));
        }
    }
}

/// One schema's patterns that are not plain, each with whether it is for the names of properties.
fn unusual(keywords: &Map<String, Value>) -> impl Iterator<Item = (bool, &str)> {
    let own = keywords.get("pattern").and_then(Value::as_str).map(|pattern| (false, pattern));
    let names = keywords.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    own.into_iter().chain(names.map(|name| (true, name.as_str()))).filter(|(_, pattern)| !is_plain(pattern))
}

/// Whether `pattern` keeps to the syntax that all common engines share: no look-around, back-reference, named group,
/// flag or Unicode property.
fn is_plain(pattern: &str) -> bool {
    pattern.len() <= PLAIN_BYTES && Parser::new().parse(pattern).is_ok_and(|tree| is_plain_node(&tree))
}

fn is_plain_node(node: &Ast) -> bool {
    use AssertionKind::{EndLine, NotWordBoundary, StartLine, WordBoundary};
    match node {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => true,
        Ast::Flags(_) | Ast::ClassUnicode(_) => false,
        Ast::Literal(literal) => is_plain_literal(literal),
        Ast::Assertion(place) => matches!(place.kind, StartLine | EndLine | WordBoundary | NotWordBoundary),
        Ast::ClassBracketed(class) => matches!(&class.kind, ClassSet::Item(item) if is_plain_member(item)),
        Ast::Repetition(repeated) => {
            let is_countable = match repeated.op.kind {
                RepetitionKind::Range(Exactly(most) | AtLeast(most) | Bounded(_, most)) => {
                    most <= MOST_REPEATS
                }
                _ => true,
            };
            let can_repeat = !matches!(*repeated.ast, Ast::Repetition(_) | Ast::Assertion(_));
            is_countable && can_repeat && is_plain_node(&repeated.ast)
        }
        Ast::Group(group) => {
            let is_unnamed = !matches!(group.kind, GroupKind::CaptureName { .. });
            is_unnamed
                && group.flags().is_none_or(|flags| flags.items.is_empty())
                && is_plain_node(&group.ast)
        }
        Ast::Alternation(all) => all.asts.iter().all(is_plain_node),
        Ast::Concat(all) => all.asts.iter().all(is_plain_node),
    }
}

fn is_plain_member(item: &ClassSetItem) -> bool {
    match item {
        // Engines disagree on whether a `]` that opens a class also closes it.
        ClassSetItem::Literal(Literal { c: ']', kind: LiteralKind::Verbatim, .. }) => false,
        ClassSetItem::Literal(literal) => is_plain_literal(literal),
        ClassSetItem::Range(range) => is_plain_literal(&range.start) && is_plain_literal(&range.end),
        ClassSetItem::Union(all) => all.items.iter().all(is_plain_member),
        other => matches!(other, ClassSetItem::Perl(_)),
    }
}

fn is_plain_literal(literal: &Literal) -> bool {
    !matches!(literal.kind, HexBrace(_) | HexFixed(UnicodeLong) | Special(Bell))
}
