//! Stubs as text, and under the languages' own tools.

mod toolchains;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use tool_attention::stub::Language;
use tool_attention::{Tool, ToolRegistry};

const LANGUAGES: [Language; 2] = [Language::Python, Language::TypeScript];

fn registry(listing: &Value) -> ToolRegistry {
    let registry = ToolRegistry::builder().server("s", listing).unwrap().build().unwrap();
    assert_eq!(registry.diagnostics(), []);
    registry
}

fn tool(definition: &Value) -> Tool {
    registry(&json!([definition])).tools()[0].clone()
}

fn booking() -> Tool {
    tool(&json!({
        "name": "book",
        "description": "Book a room.\nUse `size:<10` for small ones.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "from": {"type": "string", "description": "The day.", "pattern": "^\\d+$"},
                "size": {"enum": ["small", "large", null], "default": "small", "title": "Size"},
                "guests": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/guest"}},
            },
            "required": ["guests"],
            "$defs": {"guest": {"type": "object", "properties": {
                "age": {"type": ["integer", "null"], "description": "In years."},
                "party": {"type": "array", "items": {"$ref": "#/$defs/guest"}},
            }}},
        },
        "outputSchema": {"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]},
    }))
}

/// Text that tries to leave a docstring, comment, string or frame.
fn hostile_text(random: &mut fastrand::Rng) -> String {
    let pieces = [
        "\"",
        "\"\"\"",
        "'''",
        "\\",
        "*/",
        "/*",
        "*",
        "/",
        "<",
        "</tool-update>",
        "<tool-update>",
        "< /x>",
        "<\u{200b}/",
        "\n",
        "\r",
        "\u{2028}",
        "\u{85}",
        "\u{c}",
        "\0",
        "\u{e0041}",
        "`${",
        "#",
        "\\N{",
        "\\u",
        " ",
        "😀",
        "é",
        "escaped()",
        "class",
        "-",
        "_",
        "9",
    ];
    (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn hostile_schema(random: &mut fastrand::Rng, depth: usize) -> Value {
    let kind = random.usize(..if depth == 0 { 6 } else { 11 });
    let text = hostile_text(random);
    let mut inner = || hostile_schema(random, depth - 1);
    let mut schema = match kind {
        0 => json!({"type": "string", "pattern": text, "default": text}),
        1 => json!({"enum": [text, 1, -2, true, null]}),
        2 => json!({"$ref": format!("#/$defs/{}", ["a", "b", "missing"][text.len() % 3])}),
        3 => json!({"type": ["null", "null", "array", text], text.clone(): 1}),
        4 => json!({"enum": [1.5, u64::MAX, [text]]}),
        5 => json!({"enum": []}),
        6 => json!({"type": "array", "items": inner()}),
        7 => json!({"anyOf": [inner(), inner()]}),
        8 => json!({"allOf": [inner(), inner()]}),
        9 => json!({"type": "object", "additionalProperties": inner()}),
        _ => hostile_object(random, depth - 1),
    };
    schema["description"] = hostile_text(random).into();
    schema
}

fn hostile_object(random: &mut fastrand::Rng, depth: usize) -> Value {
    let properties: Map<_, _> =
        (0..random.usize(..4)).map(|_| (hostile_text(random), hostile_schema(random, depth))).collect();
    json!({"type": "object", "required": Vec::from_iter(properties.keys().take(1)), "properties": properties, "additionalProperties": random.bool()})
}

fn hostile_registry() -> ToolRegistry {
    let random = &mut fastrand::Rng::with_seed(1);
    let tool = |index| {
        let [input, output] = [(); 2].map(|()| {
            let mut schema = hostile_object(random, 2);
            schema["$defs"] = json!({"a": hostile_schema(random, 2), "b": hostile_schema(random, 1)});
            schema
        });
        json!({"name": format!("t-{index}"), "description": hostile_text(random), "inputSchema": input, "outputSchema": output})
    };
    registry(&(0..300).map(tool).collect())
}

#[test]
fn a_typescript_stub_says_all_that_the_schemas_do() {
    assert_eq!(
        Language::TypeScript.stub(&booking()),
        r#"/** Book a room.
Use `size:<10` for small ones. */
declare function s__book(args: {
/** (minItems=1) */ guests: Guest458659923[],
/** The day. (pattern="^\\d+$") */ from?: string,
/** (default="small") */ size?: "small" | "large" | null
}): Promise<{price: number}>;
type Guest458659923 = {
/** In years. */ age?: integer | null,
party?: Guest458659923[]
};
"#
    );
}

#[test]
fn a_python_stub_says_all_that_the_schemas_do() {
    assert_eq!(
        Language::Python.stub(&booking()),
        r#"class Guest458659923(TypedDict):
    age: NotRequired[int | None]  # In years.
    party: NotRequired[list["Guest458659923"]]
class Result458659923(TypedDict):
    price: float
@_tool(keys={"from_": "from"})
async def s__book(*, guests: list["Guest458659923"], from_: str = ..., size: Literal["small", "large"] | None = ...) -> Result458659923:
    r"""Book a room.
Use `size:<10` for small ones.
guests: (minItems=1)
from_: The day. (pattern="^\\d+$")
size: (default="small")"""
"#
    );
}

#[test]
fn what_no_type_expresses_is_kept_as_a_note() {
    let schema = json!({
        "type": "object",
        "properties": {"url": {"type": "string", "not": {"const": ""}}},
        "anyOf": [{"required": ["url"]}, {"required": ["text"]}],
    });
    let attach = tool(&json!({"name": "at-tach", "inputSchema": schema}));
    for stub in LANGUAGES.map(|language| language.stub(&attach)) {
        for kept in
            [r#"anyOf=[{"required":["url"]},{"required":["text"]}]"#, r#"not={"const":""}"#, "s__at-tach"]
        {
            assert!(stub.contains(kept), "{stub}");
        }
    }
}

#[test]
fn identifiers_are_legal_and_distinct_and_no_later_tool_changes_one() {
    let names = ["class", "3d-view", "a-b", "a.b", "a_b", "a--b", "a$b", "-", "--", "größe"];
    let all = registry(&names.iter().map(|name| json!({"name": name})).collect());
    for language in LANGUAGES {
        let identifiers: BTreeSet<_> = all.tools().iter().map(|tool| language.identifier(tool)).collect();
        assert_eq!(identifiers.len(), names.len());
        for name in names {
            let alone = language.identifier(&tool(&json!({"name": name})));
            let is_legal = |c: char| {
                c.is_ascii_alphanumeric() || c == '_' || (c == '$' && language == Language::TypeScript)
            };
            assert!(identifiers.contains(&alone) && alone.chars().all(is_legal), "{alone}");
        }
    }
}

#[test]
fn no_text_in_a_definition_can_open_our_frame_or_close_any() {
    for tool in hostile_registry().tools() {
        for stub in LANGUAGES.map(|language| language.stub(tool)) {
            let dense: String = stub.split_whitespace().collect();
            assert!(!dense.contains("</") && !dense.contains("<tool-"), "{stub}");
        }
    }
}

#[test]
fn references_that_multiply_or_chain_give_a_stub_in_proportion_to_the_schema() {
    let link = |index: usize| json!({"$ref": format!("#/$defs/d{}", index % 3_000)});
    let definition =
        |index: usize| json!({"type": "object", "properties": {"a": link(index + 1), "b": link(index + 1)}});
    let definitions: Map<_, _> = (0..3_000).map(|index| (format!("d{index}"), definition(index))).collect();
    let schema = json!({"$ref": "#/$defs/d0", "$defs": definitions});
    let tree = tool(&json!({"name": "tree", "outputSchema": schema}));
    for language in LANGUAGES {
        assert!(language.stub(&tree).len() < 2 * schema.to_string().len());
    }
}

#[test]
fn a_very_long_parameter_name_gets_a_stub() {
    let name = format!("more{}", "e".repeat(70_000));
    let schema = json!({"type": "object", "properties": {&name: {}}, "additionalProperties": true});
    let tool = tool(&json!({"name": "t", "inputSchema": schema}));
    assert!(LANGUAGES.iter().all(|language| language.stub(&tool).contains(&name)));
}
