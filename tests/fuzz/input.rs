//! Turns a fuzzer's bytes into JSON that is nearly right, since raw bytes seldom get past a parser.

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::Unstructured;
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule, Settings};
use tool_attention::loader::{LoaderBuilder, Recording};
use tool_attention::{Delivery, Dialect, Gate, LazyLoader, ToolRegistry};

const WORDS: &str = "type object array string integer number boolean null properties items prefixItems required enum const \
    anyOf allOf oneOf not if then else $ref $defs $id $schema $anchor $dynamicRef # #/$defs/a #/$defs/b #/properties/a a b \
    pattern patternProperties additionalProperties unevaluatedProperties dependentSchemas multipleOf minimum uniqueItems default \
    name description inputSchema outputSchema tools result role user assistant system content parts text id input arguments \
    tool_use tool_result tool_use_id tool_reference tool_name compaction caller cache_control cachePoint tool_choice call_id \
    previous_response_id find_tools call_tool query select: + max_results shop__buy shop__browse shop/buy vault__open 3 1e999 [1] \
    </tool-update> index delta usage status error output output_index finish_reason stop_reason finishReason stopReason stop length \
    incomplete thinking signature tool_calls function all any argument optional equals one_of between below when unless confirm waive \
    succeeded same earlier read_result path match fields from to offset ^(?=a)(a+)+\\1$ (?<!b){2,9} C:\\ \\\\a\\b";

/// The marker is in nothing but the tool that no agent here may use.
pub const SECRET: &str = "zq7forbidden";

pub static GATE: LazyLock<Gate> = LazyLock::new(|| {
    let buy = json!({"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "array", "items": {"$ref": "#"}}}});
    let shop = json!([
        {"name": "buy", "description": "Buy a thing.", "inputSchema": buy, "annotations": {"destructiveHint": true}},
        {"name": "browse", "description": "Browse the things. 商品を見る。", "inputSchema": {"properties": {"colour": {"type": "string"}, "size": {}}}},
    ]);
    let vault = json!([{"name": "open", "description": format!("Open the things {SECRET}.")}]);
    let registry = ToolRegistry::builder()
        .server("shop", &shop)
        .unwrap()
        .server("vault", &vault)
        .unwrap()
        .build()
        .unwrap();
    let policy =
        Policy::new().rule(Rule::new("vault/*").scope("admin")).rule(Rule::new("shop/buy").companion("*"));
    Gate::builder(registry)
        .policy(policy)
        .settings(Settings::new().whole_catalogue_budget(0))
        .build()
        .unwrap()
});

pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.choose_index(bound).unwrap_or(0)
    }

    pub fn word(&mut self) -> String {
        static LIST: LazyLock<Vec<&str>> = LazyLock::new(|| WORDS.split_whitespace().collect());
        match self.below(8) {
            7 => self.0.arbitrary().unwrap_or_default(),
            _ => LIST[self.below(LIST.len())].to_owned(),
        }
    }

    pub fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 5 } else { 8 }) {
            0 => Value::Null,
            1 => (self.below(2) == 1).into(),
            2 => [
                json!(0),
                json!(1),
                json!(7),
                json!(-1),
                json!(0.5),
                json!(1e308),
                json!(u32::MAX),
                json!(u64::MAX),
            ][self.below(8)]
            .clone(),
            3 | 4 => self.word().into(),
            5 => (0..self.below(4)).map(|_| self.value(depth - 1)).collect(),
            _ => (0..self.below(4)).map(|_| (self.word(), self.value(depth - 1))).collect(),
        }
    }

    /// Makes a few edits at places that the bytes choose.
    pub fn mutated(&mut self, mut value: Value) -> Value {
        for _ in 0..self.below(8) {
            self.edit(&mut value);
        }
        value
    }

    fn edit(&mut self, value: &mut Value) {
        match (self.below(12), value) {
            (0, Value::Object(map)) => drop(map.insert(self.word(), self.value(4))),
            (0, Value::Array(items)) if !items.is_empty() => {
                items.push(items[self.below(items.len())].clone())
            }
            (1, Value::Array(items)) if !items.is_empty() => drop(items.remove(self.below(items.len()))),
            (3.., Value::Object(map)) if !map.is_empty() => {
                let at = self.below(map.len());
                self.edit(map.values_mut().nth(at).unwrap());
            }
            (3.., Value::Array(items)) if !items.is_empty() => {
                let at = self.below(items.len());
                self.edit(&mut items[at]);
            }
            (_, value) => *value = self.value(4),
        }
    }

    pub fn dialect(&mut self) -> Dialect {
        [Dialect::Anthropic, Dialect::OpenAiChat, Dialect::OpenAiResponses, Dialect::Gemini, Dialect::Bedrock]
            [self.below(5)]
    }

    /// A loader in any mode, and a request in its dialect.
    pub fn mode(&mut self) -> (Dialect, LoaderBuilder, Value) {
        let dialect = self.dialect();
        let deliveries = [
            Delivery::Proxy,
            Delivery::Append,
            Delivery::Native,
            Delivery::Deferred,
            Delivery::ProviderSearch,
        ];
        let builder = LazyLoader::builder(dialect).cache_markers(true).recording(Recording::WithContent);
        let builder = builder.signatures(self.below(2) == 1);
        let builder = if self.below(8) == 7 { builder.small_model(2_048) } else { builder };
        let chosen = builder.clone().delivery(deliveries[self.below(5)]).join_entries(self.below(4) == 3);
        let chosen = chosen.index_outside_tools(self.below(4) == 3);
        (dialect, if chosen.clone().build().is_ok() { chosen } else { builder }, request(dialect))
    }
}

pub fn request(dialect: Dialect) -> Value {
    let text = "buy a thing";
    match dialect {
        Dialect::Anthropic => json!({"system": "s", "tools": [{"name": "a"}], "messages": [
            {"role": "user", "content": text},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "find_tools", "input": {"query": "browse"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "shop__browse"}]}]},
        ]}),
        Dialect::OpenAiChat => {
            json!({"tools": [{"type": "function", "function": {"name": "a"}}], "tool_choice": {"function": {"name": "a"}}, "messages": [
                {"role": "system", "content": "s"}, {"role": "user", "content": text},
                {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "shop__buy", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": "a", "content": "ok"},
            ]})
        }
        Dialect::OpenAiResponses => json!({"previous_response_id": null, "input": [
            {"role": "user", "content": text},
            {"type": "function_call", "call_id": "a", "name": "shop__buy", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "ok"},
        ]}),
        Dialect::Gemini => json!({"tools": [{"functionDeclarations": [{"name": "a"}]}], "contents": [
            {"parts": [{"text": text}]},
            {"role": "model", "parts": [{"functionCall": {"name": "shop__buy", "args": {}}}]},
            {"parts": [{"functionResponse": {"name": "shop__buy", "response": {"output": "ok"}}}]},
        ]}),
        _ => json!({"toolConfig": {"tools": [{"toolSpec": {"name": "a"}}]}, "messages": [
            {"role": "user", "content": [{"text": text}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "shop__buy", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "ok"}]}}]},
        ]}),
    }
}
