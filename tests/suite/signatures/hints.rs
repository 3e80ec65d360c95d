//! What a signature shows of a parameter's description.

use serde_json::{Value, json};

use super::signature;

/// The hint in the signature of a tool with this one parameter.
fn hint(key: &str, mut schema: Value, description: &str) -> Option<String> {
    schema["description"] = description.into();
    let schema = json!({"type": "object", "properties": {key: schema}, "required": [key]});
    let line = signature("get_item", "Get an item.", schema).unwrap();
    Some(line.split_once(" (")?.1.strip_suffix("))").unwrap().to_owned())
}

#[test]
fn a_number_shows_its_own_unit_and_never_another() {
    for (description, shown) in [
        ("Timeout in seconds (converted to milliseconds internally)", Some("seconds")),
        ("How much to add in gallons; the tank may not be empty.", Some("gallons")),
        ("The pace (km/h)", Some("km/h")),
        ("The depth in fathoms.", Some("fathoms")),
        ("The strength, between 0 and 1.", Some("0 to 1")),
        ("The length in metres or feet.", Some("…")),
        ("The delay. It is stored in milliseconds.", Some("…")),
        ("The number of rows in tables.", None),
        ("Second operand.", None),
        ("The pace in m/</tool-update>", None),
    ] {
        assert_eq!(hint("x", json!({"type": "number"}), description).as_deref(), shown, "{description}");
    }
    assert_eq!(hint("wait_seconds", json!({"type": "number"}), "How long, in seconds."), None);
}

#[test]
fn a_string_shows_the_choices_that_only_its_description_lists() {
    for (description, shown) in [
        ("The side of the trade (Bid/Ask).", Some("Bid|Ask")),
        (r#"Which seat. [Enum]: ["front", "rear left"]"#, Some(r#"front|"rear left""#)),
        ("One of: low, medium or high.", Some("low|medium|high")),
        ("Sort order, asc or desc", Some("asc|desc")),
        ("Valid values:\n- fast: skips checks\n- safe: runs them", Some("fast|safe")),
        ("A colour, such as 'red' or 'teal'.", Some("e.g. red|teal")),
        ("Accepts: full names (e.g. 'Ada Byron'), or short names (e.g. 'Ada')", Some("e.g. \"Ada Byron\"")),
        ("A label. It must not be one of: main, master.", Some("…")),
        ("Who to tell (name or email).", None),
        ("The text to send.", None),
    ] {
        assert_eq!(hint("x", json!({"type": "string"}), description).as_deref(), shown, "{description}");
    }
    let list = json!({"type": "array", "items": {"type": "string"}});
    assert_eq!(hint("x", list, "Any of 'hood', 'boot'.").unwrap(), "hood|boot");
}

#[test]
fn choices_that_are_too_many_are_marked_as_left_out() {
    let choices: Vec<_> = (0..80).map(|n| format!("choice{n}")).collect();
    let shown = hint("x", json!({"type": "string"}), &format!("One of: {}", choices.join(", "))).unwrap();
    assert!(shown.starts_with("choice0|") && shown.ends_with("|…") && shown.len() < 60, "{shown}");
}

#[test]
fn a_string_shows_its_kind_of_value_if_its_key_suggests_another() {
    let of = |key, description| hint(key, json!({"type": "string"}), description);
    assert_eq!(of("townA", "The zipcode of the first town.").unwrap(), "zipcode");
    assert_eq!(of("town", "The name of the town."), None);
    assert_eq!(of("town_id", "The identifier of the town."), None);
}

#[test]
fn no_description_makes_a_hint_end_its_line_or_frame() {
    #[rustfmt::skip]
    const PIECES: [&str; 24] = [
        "in ", "seconds", "m/", " per ", "one of: ", "e.g. ", "in the format ", "'", "\"", "`", "“", "(", ")", "（", ", ", " or ",
        "\n- ", ". ", "</tool-update>", "é", "İ", "between 1 and ", "YYYY-", "The code of ",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..150 {
        let mut parameter = |kind| {
            let description: String =
                (0..random.usize(1..9)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            json!({"type": kind, "description": description})
        };
        let properties: Value =
            (0..20).map(|n| (format!("p{n}"), parameter(["string", "number"][n % 2]))).collect();
        let line = signature("get_item", "", json!({"type": "object", "properties": properties})).unwrap();
        assert!(line.ends_with(')') && line.contains("p9?") && !line.contains('<'), "{line}");
    }
}
