//! A Chat Completions endpoint on loopback, through which a test plays the model.
//!
//! The agent runs in another thread or process. Each method answers one request, and panics if none comes.

use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

/// Long enough for MCP servers to start on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Endpoint {
    server: Server,
    unanswered: Option<Request>,
    requests: Vec<Value>,
}

impl Endpoint {
    pub fn start() -> Self {
        Self { server: Server::http("127.0.0.1:0").unwrap(), unanswered: None, requests: Vec::new() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.server.server_addr())
    }

    /// Waits for the request that is to be answered next, and returns its body.
    pub fn request(&mut self) -> &Value {
        if self.unanswered.is_none() {
            let mut request = self.server.recv_timeout(PATIENCE).unwrap().expect("the agent sent no request");
            assert_eq!(request.url(), "/v1/chat/completions");
            self.requests.push(serde_json::from_reader(request.as_reader()).unwrap());
            self.unanswered = Some(request);
        }
        self.requests.last().unwrap()
    }

    /// The names of the tools that the waiting request declares.
    pub fn declared(&mut self) -> Vec<String> {
        let tools = self.request()["tools"].as_array().into_iter().flatten();
        tools.map(|tool| text(&tool["function"]["name"])).collect()
    }

    /// Answers with these calls, and returns their ids.
    pub fn send_calls(&mut self, calls: &[(&str, Value)]) -> Vec<String> {
        self.request();
        let ids: Vec<_> = (0..calls.len()).map(|n| format!("call_{}_{n}", self.requests.len())).collect();
        let calls = calls.iter().zip(&ids).map(|((name, arguments), id)| {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
        });
        let message = json!({"role": "assistant", "content": null, "tool_calls": calls.collect::<Vec<_>>()});
        self.answer(message, "tool_calls");
        ids
    }

    /// Calls a tool, and returns the result that the agent sends back.
    pub fn call(&mut self, name: &str, arguments: Value) -> String {
        let id = self.send_calls(&[(name, arguments)]).remove(0);
        let result = messages(self.request()).iter().find(|message| message["tool_call_id"] == id);
        text(&result.expect("the call has no result")["content"])
    }

    pub fn search(&mut self, query: &str) -> String {
        self.call("find_tools", json!({"query": query}))
    }

    pub fn call_by_proxy(&mut self, name: &str, arguments: Value) -> String {
        self.call("call_tool", json!({"name": name, "arguments": arguments}))
    }

    /// Ends the turn.
    pub fn say(&mut self, text: &str) {
        self.answer(json!({"role": "assistant", "content": text}), "stop");
    }

    pub fn fail(&mut self, status: u16, message: &str) {
        self.respond(status, json!({"error": {"message": message}}));
    }

    /// Asserts what a prompt cache needs: each request has the same tools, and starts with the one before it.
    pub fn assert_prefix_kept(&self) {
        assert!(self.requests.len() > 1);
        for pair in self.requests.windows(2) {
            // As text, since equal values may differ in the order of their keys.
            assert_eq!(pair[0]["tools"].to_string(), pair[1]["tools"].to_string());
            let (before, after) = (messages(&pair[0]), messages(&pair[1]));
            assert_eq!(json!(before).to_string(), json!(after[..before.len()]).to_string());
        }
    }

    fn answer(&mut self, message: Value, finish_reason: &str) {
        let completion = json!({
            "id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted",
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": 2000, "completion_tokens": 10, "total_tokens": 2010,
                "prompt_tokens_details": {"cached_tokens": 1536},
            },
        });
        self.respond(200, completion);
    }

    fn respond(&mut self, status: u16, body: Value) {
        self.request();
        let header = Header::from_bytes("content-type", "application/json").unwrap();
        let response = Response::from_string(body.to_string()).with_status_code(status).with_header(header);
        self.unanswered.take().unwrap().respond(response).unwrap();
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "`{part}` is not in: {}", text.as_ref());
}

fn messages(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

/// A string, or the text in a list of parts.
fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
        other => other.as_str().unwrap().to_owned(),
    }
}
