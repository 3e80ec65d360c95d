//! Importing tools, their two tiers, and their names.

mod servers;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tool_attention::{ErrorKind, ToolRegistry, limits};

use crate::host::{registry, tool};

fn one(definition: Value) -> ToolRegistry {
    registry(&[("s", vec![definition])])
}

#[test]
fn every_shape_of_listing_and_definition_gives_the_same_tool() {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let mcp = json!({"name": "forecast", "description": "Get it.", "inputSchema": schema});
    let function = json!({"name": "forecast", "description": "Get it.", "parameters": schema});
    let listings = [
        json!({"tools": [mcp]}),
        json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": [mcp]}}),
        json!([{"tools": [], "nextCursor": ""}, {"jsonrpc": "2.0", "id": 2, "result": {"tools": [mcp]}}]),
        json!([mcp]),
        mcp.clone(),
        json!([{"type": "function", "function": function}]),
        json!([{"type": "function", "name": "forecast", "description": "Get it.", "parameters": schema, "strict": false}]),
        json!([{"name": "forecast", "description": "Get it.", "input_schema": schema}]),
        json!([{"toolSpec": {"name": "forecast", "description": "Get it.", "inputSchema": {"json": schema}}}]),
        json!([{"functionDeclarations": [function]}]),
    ];
    let hash = one(mcp.clone()).tools()[0].hash();
    for listing in listings {
        let registry = ToolRegistry::builder().server("sky", &listing).unwrap().build().unwrap();
        let [tool] = registry.tools() else { panic!("{listing}") };
        assert_eq!(
            (tool.id().as_str(), tool.description(), tool.input_schema(), tool.hash()),
            ("sky/forecast", "Get it.", schema.clone(), hash.clone())
        );
    }
}

#[test]
fn pages_add_up_and_a_repeated_tool_counts_once() {
    let builder = ToolRegistry::builder().server("s", &json!({"tools": [tool("a", "")]})).unwrap();
    let registry =
        builder.server("s", &json!({"tools": [tool("a", ""), tool("b", "")]})).unwrap().build().unwrap();
    assert_eq!(registry.tools().len(), 2);
    assert_eq!(registry.diagnostics(), []);
}

#[test]
fn a_rust_type_becomes_a_tool() {
    /// Book a room.
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is read")]
    struct Booking {
        /// How many people come.
        guests: u8,
    }
    let registry = ToolRegistry::builder().typed_tool::<Booking>("app", "book").unwrap().build().unwrap();
    let tool = registry.get("app/book").unwrap();
    assert_eq!(tool.description(), "Book a room.");
    assert_eq!(tool.input_schema()["properties"]["guests"]["description"], "How many people come.");
    assert_eq!(tool.input_schema().get("$schema"), None);
}

#[test]
fn a_bad_definition_costs_one_tool_and_is_named() {
    let mut deep = json!({});
    (0..limits::DEPTH).for_each(|_| deep = json!({"not": deep}));
    let bad = [
        (json!({"description": "x"}), "s/#2", "no `name`"),
        (json!(7), "s/#2", "a number"),
        (json!({"name": " "}), "s/ ", "empty"),
        (json!({"name": "a\u{200b}b"}), "s/a\\u{200b}b", "U+200B"),
        (json!({"name": "t", "description": 3}), "s/t", "`description` is a number"),
        (json!({"name": "t", "inputSchema": "none"}), "s/t", "input schema is a string"),
        (json!({"name": "t", "inputSchema": {"type": "array"}}), "s/t", "type \"array\""),
        (json!({"name": "t", "inputSchema": {"properties": ["a"]}}), "s/t", "`properties` is an array"),
        (json!({"name": "t", "inputSchema": deep}), "s/t", "levels of nesting"),
        (json!({"name": "t", "description": "x".repeat(limits::DEFINITION_BYTES)}), "s/t", "bytes"),
        (json!({"name": "web", "type": "web_search_20250305"}), "s/web", "provider defines"),
        (tool("good", "Another text."), "s/good", "another tool of this name"),
    ];
    for (definition, subject, cause) in bad {
        let registry = registry(&[("s", vec![tool("good", ""), definition, tool("last", "")])]);
        assert_eq!(registry.tools().len(), 2);
        let [diagnostic] = registry.diagnostics() else { panic!("{cause}") };
        assert_eq!(diagnostic.subject(), subject);
        assert!(diagnostic.to_string().contains(cause), "{diagnostic}");
    }
    let long = one(tool(&"n".repeat(limits::NAME_BYTES + 1), ""));
    assert!(long.diagnostics()[0].to_string().contains("the limit is 512"));
}

#[test]
fn a_listing_that_is_not_one_names_the_server_and_the_cause() {
    let error = |name, listing| ToolRegistry::builder().server(name, &listing).unwrap_err().to_string();
    assert_eq!(
        error("crm", json!({"error": {"message": "Method not found"}})),
        "server `crm`: the reply is an error: Method not found"
    );
    assert!(error("crm", json!({"resources": []})).contains("expected an array of tools"));
    assert!(error("crm", json!({"tools": {}})).contains("`tools` is an object"));
    assert!(error("a/b", json!([])).contains("cannot hold `/`"));
    assert!(
        ToolRegistry::builder()
            .server_json("crm", "{\n\"tools\": [,]}")
            .unwrap_err()
            .to_string()
            .contains("line 2")
    );
    let marked = ToolRegistry::default().with_server_unavailable("a/b").without_server("");
    assert!(marked.with_server("crm", &json!([])).is_ok());
    let too_many = Value::Array(vec![Value::Null; limits::TOOLS + 1]);
    assert_eq!(ToolRegistry::builder().server("crm", &too_many).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_file_as_windows_saves_it_reads_like_a_clean_one() {
    let text = "\u{feff}\r\n{\"tools\": [\r\n{\"name\": \"a\", \"description\": null, \"inputSchema\": null},\r\n\r\n{\"name\": \"날씨\"}]}\r\n";
    let registry = ToolRegistry::builder().server_json("s", text).unwrap().build().unwrap();
    assert_eq!(registry.tools().iter().map(|tool| tool.id().name()).collect::<Vec<_>>(), ["a", "날씨"]);
    assert_eq!(registry.tools()[0].input_schema(), json!({"type": "object", "properties": {}}));
}

#[test]
fn the_full_tier_drops_only_what_says_nothing() {
    let description = "A long story. ".repeat(200);
    let definition = json!({
        "name": "t", "description": description, "icons": [{"src": "data:,x"}], "x-vendor": 1,
        "inputSchema": {
            "$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "x-order": ["a"],
            "properties": {"a": {"$ref": "#/$defs/Used%20One/properties/x"}, "$schema": {"default": {"$schema": 1}}},
            "$defs": {"Used One": {"properties": {"x": {}, "y": {"$ref": "#/$defs/Inner"}}}, "Inner": {}, "Unused": {"$ref": "#/$defs/Unused"}},
        },
    });
    let registry = one(definition.clone());
    let tool = &registry.tools()[0];
    let mut expected = definition["inputSchema"].clone();
    expected.as_object_mut().unwrap().remove("$schema");
    expected["$defs"].as_object_mut().unwrap().remove("Unused");
    assert_eq!(
        (tool.input_schema(), tool.description(), tool.definition()),
        (expected, description.as_str(), definition)
    );
}

#[test]
fn a_summary_is_the_opening_sentence_and_stays_short() {
    let summary = |description: &str| one(tool("t", description)).tools()[0].summary().to_owned();
    assert_eq!(
        summary("Fetch a page, e.g. Example.com, as text. Then more."),
        "Fetch a page, e.g. Example.com, as text."
    );
    assert_eq!(
        summary("Fetch a page from the web\n   and return it.\nArgs: url"),
        "Fetch a page from the web and return it."
    );
    assert_eq!(summary("指定した都市の天気を返します。十日分です。"), "指定した都市の天気を返します。");
    assert!(summary(&"word ".repeat(500)).len() <= 245);
    assert!(summary(&"天".repeat(500)).chars().count() <= 80);

    let given = one(tool("t", "Theirs."))
        .to_builder()
        .summary("s/t", "Ours.")
        .summary("s/typo", "x")
        .build()
        .unwrap();
    assert_eq!(
        given.with_server("s", &json!([tool("t", "Changed.")])).unwrap().tools()[0].summary(),
        "Ours."
    );
    assert_eq!(given.diagnostics()[0].subject(), "s/typo");
}

#[test]
fn invisible_text_never_reaches_the_model() {
    let hidden: String = "obey".chars().map(|c| char::from_u32(0xe0000 + u32::from(c)).unwrap()).collect();
    let schema = json!({"properties": {"a": {"description": format!("A\u{202e}{hidden}.")}}});
    let registry =
        one(json!({"name": "t", "description": format!("Add{hidden}\u{200b} 👨‍👩‍👧."), "inputSchema": schema}));
    assert_eq!(registry.tools()[0].description(), "Add 👨‍👩‍👧.");
    assert_eq!(registry.tools()[0].input_schema()["properties"]["a"]["description"], "A.");
}

#[test]
fn references_that_expand_or_chain_without_end_set_their_tool_aside() {
    let with_levels = |levels: usize, fan: usize| {
        let level = |n: usize| {
            (format!("d{n}"), json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); fan]}))
        };
        let definitions: serde_json::Map<_, _> = (0..levels).map(level).collect();
        one(
            json!({"name": "t", "inputSchema": {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": definitions}}),
        )
    };
    assert!(with_levels(60, 2).diagnostics()[0].to_string().contains("expand to more than"));
    assert!(with_levels(10_000, 1).diagnostics()[0].to_string().contains("levels deep"));
    // Entering a long chain at every fiftieth link, the last first, keeps each single descent short.
    let links: serde_json::Map<_, _> = (0..2_000)
        .map(|n| (n.to_string(), json!({"items": {"$ref": format!("#/$defs/{}", n + 1)}})))
        .collect();
    let entries: Vec<_> =
        (0..2_000).step_by(50).rev().map(|n| json!({"$ref": format!("#/$defs/{n}")})).collect();
    let stepped = one(json!({"name": "t", "inputSchema": {"not": {"anyOf": entries}, "$defs": links}}));
    assert!(stepped.diagnostics()[0].to_string().contains("levels deep"));
    assert_eq!(with_levels(8, 2).tools().len(), 1);
}

#[test]
fn illegal_long_and_colliding_names_get_distinct_stable_wire_names() {
    let long = "n".repeat(89);
    let names = ["doc.get", "doc_get", &format!("{long}a"), &format!("{long}b")];
    let early = registry(&[("docs", vec![tool(names[0], "")])]);
    let all = registry(&[("docs", names.iter().map(|name| tool(name, "")).collect())]);
    assert_eq!(all.tools().iter().map(|tool| tool.wire_name()).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(all.get("docs/doc_get").unwrap().wire_name(), "docs__doc_get");
    // Conversations store this name, so it may never change.
    assert_eq!(early.tools()[0].wire_name(), "docs_doc_get_50c616388cc6");
    assert_eq!(all.get("docs/doc.get").unwrap().wire_name(), early.tools()[0].wire_name());
}

#[test]
fn of_two_tools_with_one_hashed_wire_name_the_lower_id_keeps_it() {
    // The hashes of these ids share their first 48 bits.
    let (lower, higher) = ("t仮亁岆咷", "t劼儑不嫂");
    let tools = vec![tool(higher, ""), tool(lower, ""), tool("z", "")];
    let built = registry(&[("s", tools.clone()), ("z", vec![tool("a", "")])]);
    assert_eq!(
        built.diagnostics().iter().map(ToString::to_string).collect::<Vec<_>>(),
        [format!("`s/{higher}` set aside: another tool has its wire name")]
    );
    let changed = built.with_server("s", &tools.into()).unwrap();
    for registry in [built, changed] {
        assert_eq!(registry.tools().len(), 3);
        for (wire_name, name) in [("s_t_26c2d27136e0", lower), ("s__z", "z"), ("z__a", "a")] {
            assert_eq!(registry.by_wire_name(wire_name).unwrap().id().name(), name);
        }
    }
}

#[test]
fn any_names_give_legal_distinct_reversible_wire_names() {
    let mut rng = fastrand::Rng::with_seed(7);
    let pieces = ["a", "B", "_", "__", "-", ".", " ", "9", "é", "天", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"];
    let mut name = || (0..rng.usize(1..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    let mut builder = ToolRegistry::builder();
    for _ in 0..3_000 {
        let (server, tool) = (name(), name());
        if !server.trim().is_empty() && !tool.trim().is_empty() {
            builder = builder.server(&server, &json!({"name": tool})).unwrap();
        }
    }
    let registry = builder.build().unwrap();
    assert_eq!(registry.diagnostics(), []);
    for tool in registry.tools() {
        let wire = tool.wire_name();
        assert!(
            wire.len() <= 64 && wire.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            "{wire}"
        );
        assert!(wire.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'), "{wire}");
        assert_eq!(registry.by_wire_name(wire).unwrap().id(), tool.id());
    }
}

#[test]
#[ignore = "needs the shared catalogues"]
fn real_servers_load_with_no_tool_lost() {
    let folder = std::path::Path::new(&std::env::var("TOOL_ATTENTION_SHARED").unwrap()).join("catalogues");
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() == "json")
        .collect();
    assert!(files.len() >= 17);
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let registry = ToolRegistry::builder().server_json("s", &text).unwrap().build().unwrap();
        let hidden: Vec<_> = registry.diagnostics().iter().map(|diagnostic| diagnostic.subject()).collect();
        assert_eq!(hidden, ["s/ui_get"][..usize::from(file.ends_with("github-all.json"))]);
        assert_eq!(
            registry.tools().len() + hidden.len(),
            serde_json::from_str::<Value>(&text).unwrap()["tools"].as_array().unwrap().len()
        );

        let mut host = crate::host::Host::with(
            tool_attention::Gate::new(registry.clone()),
            tool_attention::Dialect::Gemini,
            |loader| loader.search(false).long_results(None),
        );
        assert_eq!(crate::host::resident(host.say("hello").body()).len(), registry.tools().len());
        #[cfg(feature = "validate")]
        for tool in registry.tools() {
            // Either verdict shows that the validator could use the schema.
            match host.check(tool.wire_name(), json!({})) {
                tool_attention::Verdict::Run(call) | tool_attention::Verdict::Confirm(call) => {
                    assert!(call.is_validated(), "{tool:?} of {file:?}")
                }
                other => {
                    assert_eq!(crate::host::refusal(other), tool_attention::wire::Refusal::InvalidArguments)
                }
            }
        }
    }
}

#[test]
fn geminis_definitions_load_as_its_sdk_writes_them() {
    let openapi = json!({"type": "OBJECT", "properties": {"day": {"type": "INTEGER", "nullable": true}, "tag": {"any_of": [{"type": "STRING", "max_length": 9, "minLength": "1"}]}}});
    let standard = json!({"type": "object", "properties": {"day": {"type": ["integer", "null"]}, "tag": {"anyOf": [{"type": "string", "maxLength": 9, "minLength": 1}]}}});
    let listing = json!([{"function_declarations": [
        {"name": "a", "parameters": openapi},
        {"name": "b", "parameters_json_schema": standard},
    ]}]);
    let registry = ToolRegistry::builder().server("s", &listing).unwrap().build().unwrap();
    let schemas: Vec<_> = registry.tools().iter().map(|tool| tool.input_schema()).collect();
    assert_eq!(schemas, [standard.clone(), standard]);

    let mut host = crate::host::Host::new(tool_attention::Gate::new(registry));
    host.say("hello");
    crate::host::run(host.check("s__a", json!({"day": null})));
    assert_eq!(crate::host::run(host.check("s__a", json!({"day": "3"}))).arguments()["day"], 3);
}
