//! Any listing is refused or loads, and what loads can be declared, stubbed and called.
#![no_main]

use serde_json::json;
use tool_attention::stub::Language;
use tool_attention::{Agent, Gate, ToolCall, ToolRegistry};
use tool_attention_fuzz::Input;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let schema = input.mutated(json!({"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}, "b": {"items": {}}}}));
    let listing =
        input.mutated(json!({"tools": [{"name": "a", "description": "Do a.", "inputSchema": schema}]}));
    let Ok(builder) = ToolRegistry::builder().server("s", &listing) else { return };
    let gate = Gate::new(builder.build().unwrap());
    let (_, loader, request) = input.mode();
    let mut loader = loader.build().unwrap();
    drop(loader.prepare(&gate, &Agent::new(), &request));
    for tool in gate.registry().tools() {
        assert_eq!(gate.registry().by_wire_name(tool.wire_name()).unwrap().id(), tool.id());
        assert!(tool.input_schema().is_object());
        assert!(
            [Language::Python, Language::TypeScript]
                .iter()
                .all(|language| !language.stub(tool).contains("</"))
        );
        drop(loader.check(
            &gate,
            &Agent::new(),
            &ToolCall::new("c", tool.wire_name(), json!({"a": input.value(4)})),
        ));
    }
});
