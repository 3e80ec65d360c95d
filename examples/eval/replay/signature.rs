//! Whether a signature, as it stands in the prompt, tells the model enough for a given call.

use serde_json::Value;

use super::messages::{list, strings};

/// Bounds the walk through references that recurse.
const DEPTH: usize = 16;

/// What a step uses that a signature does not show.
#[derive(Debug, Default, PartialEq)]
pub struct Hidden {
    /// A key or an enum value that the schema lists.
    pub listed: bool,
    /// A string that stands as a word in its parameter's description, and that nobody has said.
    pub described: bool,
}

/// The parameters in the prompt's last signature of the tool.
pub fn find<'a>(prompt: &'a Value, wire_name: &str) -> Option<&'a str> {
    let mut lines = strings(prompt).into_iter().flat_map(str::lines);
    let rest = lines.rfind(|line| line.strip_prefix(wire_name).is_some_and(|rest| rest.starts_with('(')))?;
    Some(&rest[wire_name.len()..])
}

/// Compares `arguments` with the `parameters` of a signature. `said` is all that the user and the results have said.
pub fn hidden(schema: &Value, parameters: &str, arguments: &Value, said: &str) -> Hidden {
    let mut comparison = Comparison { root: schema, said, hidden: Hidden::default() };
    comparison.compare(vec![schema], "", parameters, arguments);
    comparison.hidden
}

struct Comparison<'a> {
    root: &'a Value,
    said: &'a str,
    hidden: Hidden,
}

impl<'a> Comparison<'a> {
    /// `schemas` apply to `value`, and `shown` is what the signature has for it. `outer` describes the list that it is in.
    fn compare(&mut self, schemas: Vec<&'a Value>, outer: &str, shown: &str, value: &Value) {
        let schemas: Vec<_> = schemas.into_iter().flat_map(|schema| self.branches(schema, DEPTH)).collect();
        let under = |key: &str| schemas.iter().filter_map(|schema| schema.get(key)).collect::<Vec<_>>();
        let descriptions = under("description").into_iter().filter_map(Value::as_str);
        let description = descriptions.chain([outer]).collect::<Vec<_>>().join(" ");
        match value {
            Value::Object(fields) => {
                for (key, inner) in fields {
                    let listed: Vec<_> =
                        under("properties").into_iter().filter_map(|named| named.get(key)).collect();
                    if listed.is_empty() {
                        self.compare(under("additionalProperties"), "", &field(shown, "*").concat(), inner);
                    } else {
                        let shown = field(shown, key);
                        self.hidden.listed |= shown.is_empty();
                        self.compare(listed, "", &shown.concat(), inner);
                    }
                }
            }
            Value::Array(items) => {
                let tuples = under("prefixItems").into_iter().chain(under("items")).flat_map(list);
                let of_items: Vec<_> = under("items").into_iter().chain(tuples).collect();
                items.iter().for_each(|item| self.compare(of_items.clone(), &description, shown, item));
            }
            scalar => {
                let word = scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned);
                let is_listed = under("const").contains(&scalar)
                    || under("enum").into_iter().any(|all| list(all).contains(scalar));
                let is_unseen =
                    !scalar.is_null() && !has_word(shown, &word) && !shown.contains(&scalar.to_string());
                self.hidden.listed |= is_listed && is_unseen;
                self.hidden.described |= scalar.is_string()
                    && is_unseen
                    && has_word(&description.to_lowercase(), &word.to_lowercase())
                    && !has_word(&self.said.to_lowercase(), &word.to_lowercase());
            }
        }
    }

    /// `schema`, what it refers to, and its alternatives.
    fn branches(&self, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
        let target = schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let inner = ["anyOf", "oneOf", "allOf"].iter().flat_map(|key| list(&schema[key])).chain(target);
        inner
            .filter(|_| depth > 0)
            .flat_map(|inner| self.branches(inner, depth - 1))
            .chain([schema])
            .collect()
    }
}

/// What follows `key` in each of the outermost lists of fields in `shown`.
fn field<'a>(shown: &'a str, key: &str) -> Vec<&'a str> {
    let (mut fields, mut start, mut depth) = (Vec::new(), 0, 0);
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (at, c) in shown.char_indices() {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        if is_quoted || !"({,})".contains(c) {
            continue;
        }
        if depth == 1 && ",})".contains(c) {
            fields.push(shown[start..at].trim_start());
        }
        depth += i32::from("({".contains(c)) - i32::from("})".contains(c));
        if depth == 1 && "({,".contains(c) {
            start = at + 1;
        }
    }
    let quoted = Value::from(key).to_string();
    let rests =
        fields.into_iter().filter_map(|field| field.strip_prefix(key).or(field.strip_prefix(&quoted)));
    rests.filter(|rest| rest.is_empty() || rest.starts_with(['?', ':', ' ', '='])).collect()
}

/// Whether `word` stands in `text` with no letter, digit or underscore on either side.
pub fn has_word(text: &str, word: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone =
        |(at, _)| !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part);
    !word.is_empty() && text.match_indices(word).any(stands_alone)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_signature_hides_the_keys_choices_and_described_values_that_it_does_not_show() {
        let row = json!({"properties": {"id": {}}});
        let schema = json!({"$defs": {"Row": row}, "properties": {
            "big": row, "rows": {"items": {"$ref": "#/$defs/Row"}}, "free": {}, "cut": {}, "pick": {"enum": ["a", "b"]},
            "doors": {"description": "Left, right or boot.", "items": {}},
        }});
        let shown = "(big?:{…}, rows?:[{id}], free?:obj, pick?:a|…, doors?:[str] (left|right, …), …) // \"boot, cut\"";
        for (arguments, listed, described) in [
            (
                json!({"rows": [{"id": 1}], "free": {"a": 1}, "pick": "a", "doors": ["left", "roof"], "new": 1}),
                false,
                false,
            ),
            (json!({"big": {"id": 1}}), true, false),
            (json!({"cut": 1}), true, false),
            (json!({"pick": "b"}), true, false),
            (json!({"doors": ["boot"]}), false, true),
        ] {
            assert_eq!(hidden(&schema, shown, &arguments, ""), Hidden { listed, described }, "{arguments}");
        }
        assert_eq!(hidden(&schema, shown, &json!({"doors": ["boot"]}), "Open the Boot."), Hidden::default());
    }
}
