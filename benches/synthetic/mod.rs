//! Made-up catalogues and conversations of any size, the same on every run.

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::{Agent, Dialect, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};

const TOOLS_PER_SERVER: usize = 25;
const VOCABULARY: f64 = 30_000.0;
const VERBS: [&str; 8] = ["get", "list", "search", "create", "update", "delete", "send", "export"];
/// The tools that a conversation keeps coming back to.
const TOOLS_IN_USE: usize = 20;

/// A word by Zipf's law, so that a few are in most tools, as in real text.
fn word(rng: &mut Rng) -> String {
    let mut rank = VOCABULARY.powf(rng.f64()) as usize + 80;
    let mut word = String::new();
    while rank > 0 {
        word.extend([b"bdfghjklmnprstvz"[rank % 16] as char, b"aeiou"[rank / 16 % 5] as char]);
        rank /= 80;
    }
    word + "x"
}

fn words(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| word(rng)).collect::<Vec<_>>().join(" ")
}

fn tool(rng: &mut Rng, number: usize) -> Value {
    let (verb, noun) = (VERBS[rng.usize(..VERBS.len())], word(rng));
    let mut properties = json!({
        "query": {"type": "string", "description": words(rng, 8)},
        "limit": {"type": "integer", "minimum": 1, "description": words(rng, 5)},
    });
    properties[format!("{}_id", word(rng))] = json!({"type": "string", "description": words(rng, 6)});
    json!({
        "name": format!("{verb}_{noun}_{number}"),
        "description": format!("{verb} the {noun} of a {}. Returns {}.", words(rng, 6), words(rng, 14)),
        "inputSchema": {"type": "object", "properties": properties, "required": ["query"]},
    })
}

/// The definitions of one server.
pub fn listing(rng: &mut Rng, tools: usize) -> Value {
    (0..tools).map(|number| tool(rng, number)).collect()
}

/// A `tools.json` with this many tools, each of about 550 bytes.
pub fn catalogue(tools: usize) -> String {
    let mut rng = Rng::with_seed(1);
    let servers = (0..tools / TOOLS_PER_SERVER).map(|server| {
        let tools = listing(&mut rng, TOOLS_PER_SERVER);
        json!({"name": format!("{}{server}", word(&mut rng)), "tools": tools}).to_string()
    });
    format!(r#"{{"servers":[{}]}}"#, servers.collect::<Vec<_>>().join(","))
}

pub fn registry(catalogue: &str) -> ToolRegistry {
    ToolRegistry::builder().catalogue_json(catalogue).unwrap().build().unwrap()
}

/// Requests of about 20 words, each aimed at one tool.
pub fn requests(registry: &ToolRegistry, count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(2);
    let request = |number: usize| {
        let tool = &registry.tools()[number * 7919 % registry.tools().len()];
        format!("Please {} with {}?", tool.summary().trim_end_matches('.'), words(&mut rng, 6))
    };
    (0..count).map(request).collect()
}

/// A conversation at the moment before its last `prepare`.
pub struct Conversation {
    /// Has seen every earlier request and call.
    pub loader: LazyLoader,
    pub request: Value,
    /// A valid call of a loaded tool.
    pub call: ToolCall,
}

/// Plays turns of four messages and 20 kB (request, call, result, answer), and adds one more request.
pub fn conversation(gate: &Gate, turns: usize) -> Conversation {
    let (agent, mut rng) = (Agent::new(), Rng::with_seed(3));
    let mut loader = LazyLoader::new(Dialect::Anthropic);
    let mut request =
        json!({"model": "m", "max_tokens": 1024, "system": words(&mut rng, 300), "messages": []});
    let say = |request: &mut Value, role: &str, content: Value| {
        request["messages"].as_array_mut().unwrap().push(json!({"role": role, "content": content}));
    };
    let tools = gate.registry().tools();
    let call = |turn: usize| {
        let tool = &tools[turn % TOOLS_IN_USE * 7919 % tools.len()];
        let input =
            json!({"name": tool.wire_name(), "arguments": {"query": format!("page {turn}"), "limit": 5}});
        (tool, ToolCall::new(format!("call_{turn}"), "call_tool", input))
    };
    let texts = requests(gate.registry(), TOOLS_IN_USE);
    for turn in 0..turns {
        let (tool, call) = call(turn);
        say(&mut request, "user", texts[turn % TOOLS_IN_USE].as_str().into());
        loader.prefetch(gate, tool.id()).unwrap();
        loader.prepare(gate, &agent, &request).unwrap();
        let Verdict::Run(checked) = loader.check(gate, &agent, &call) else { panic!("the tool is loaded") };
        loader.record_call(&checked, Outcome::Succeeded).unwrap();

        let rows: Vec<_> = (0..175).map(|id| json!({"id": id, "text": words(&mut rng, 14)})).collect();
        let result = Value::from(rows).to_string();
        say(
            &mut request,
            "assistant",
            json!([{"type": "tool_use", "id": call.id(), "name": call.name(), "input": call.arguments()}]),
        );
        say(
            &mut request,
            "user",
            json!([{"type": "tool_result", "tool_use_id": call.id(), "content": result}]),
        );
        loader.prepare(gate, &agent, &request).unwrap();
        say(&mut request, "assistant", json!([{"type": "text", "text": words(&mut rng, 60)}]));
    }
    say(&mut request, "user", texts[turns % TOOLS_IN_USE].as_str().into());
    let last = call(turns.saturating_sub(1)).1;
    Conversation { loader, request, call: ToolCall::new("next", last.name(), last.arguments().clone()) }
}
