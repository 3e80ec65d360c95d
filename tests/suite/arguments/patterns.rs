//! A schema's patterns. Without their budget the slow ones would run for hours, so ending is the test.

use serde_json::{Map, Value, json};
use tool_attention::Verdict;

use super::{check, check_one};
use crate::host::*;

fn runs(pattern: &str, text: &str) -> bool {
    matches!(check_one(json!({"type": "string", "pattern": pattern}), json!(text)), Verdict::Run(_))
}

#[test]
fn patterns_mean_what_they_mean_in_javascript() {
    for (pattern, good, bad) in [
        (r"^\p{L}+$", "Zoë", "Zoë1"),
        (r"^\d{2}$", "42", "٤٢"),
        (r"^[\w\-.+/]+$", "a-b.c/d", "a b"),
        (r"(?=.*\d)(?=.*[A-Z])", "aB1", "ab1"),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+$", "a.b@c", "a..b@c"),
        (r"(?<!\.lock|/)$", "main", "main.lock"),
        (r#"^(?<quote>['"]).*\k<quote>$"#, "'a'", "'a\""),
        (r"\bid\b", "an id.", "valid"),
        (r"^[\s\S]{3,65536}$", "a\nb", "ab"),
        (r"(?i)^get$", "GeT", "got"),
    ] {
        assert!(runs(pattern, good) && !runs(pattern, bad), "{pattern}");
    }
    let refused = reply(check_one(json!({"pattern": "^a$"}), json!("b")));
    assert!(refused.text().contains(r#"at /x: "b" does not match "^a$""#), "{}", refused.text());
}

#[test]
fn long_valid_text_passes_the_patterns_that_servers_use() {
    let text = "QUJD1abc".repeat(16 << 10);
    for pattern in [r"(?=.*\d)(?=.*[A-Z])", r"^(?!\s*$).+", r"^(?:[0-9a-zA-Z+/]{4})*$", r"^(?:(?!\.\.).)*$"] {
        assert!(runs(pattern, &text), "{pattern}");
    }
}

#[test]
fn a_slow_match_ends_in_a_refusal_wherever_the_pattern_stands() {
    let text = "a".repeat(32 << 10);
    for pattern in
        [r"(?=.*\d)(?=.*[A-Z])", r"^(?:(?=(?:(?=.*$).)*).)*b", "a*a[ab]{1500}c", "(?:a?){900}a{900}b"]
    {
        let refused = reply(check_one(json!({"pattern": pattern}), json!(text)));
        assert!(refused.text().contains("does not match the pattern"), "{}", refused.text());
    }
    let slow = "^(?=a)(a+)+b";
    for (property, value) in [
        (json!({"not": {"pattern": slow}}), json!(text)),
        (json!({"items": {"pattern": slow}}), json!(vec!["a".repeat(15); 1_000])),
        (json!({"propertyNames": {"pattern": slow}}), json!({&text: 1})),
        (json!({"patternProperties": {r"(?=.*\d)": {}}}), json!({&text: 1})),
    ] {
        reply(check_one(property, value));
    }
}

#[test]
fn patterns_that_are_costly_to_compile_lose_only_their_own_checks() {
    let costly = |n: usize| {
        (format!("p{n}"), json!({"pattern": format!(r"(?:(?:(?:\p{{L}}{n}){{999}}){{999}}){{999}}")}))
    };
    let mut properties: Map<String, Value> = (0..2_000).map(costly).collect();
    properties
        .insert("keyed".into(), json!({"patternProperties": {"(?P<": {}}, "additionalProperties": false}));
    properties.insert("n".into(), json!({"maximum": 1}));
    let schema = json!({"properties": properties});
    assert!(!run(check(schema.clone(), json!({"p1": "a", "keyed": {"a": 1}}))).is_validated());
    reply(check(schema, json!({"n": 2})));
}
