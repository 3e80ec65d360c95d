//! Scripts, run as a host runs them.

mod checks;
mod language;
mod limits;
#[cfg(target_os = "linux")]
mod processes;
mod shapes;
mod workers;

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Precondition, Risk, Rule};
use tool_attention::loader::Call;
use tool_attention::script::{Limits, Progress, Script, Workers};
use tool_attention::stub::Language;
use tool_attention::{Agent, Gate, LazyLoader, Reply, ToolCall, ToolRegistry};

struct Host {
    gate: Gate,
    agent: Agent,
    loader: LazyLoader,
    limits: Limits,
    workers: Option<Workers>,
    /// What was handed out, batch by batch.
    batches: Vec<Vec<Call>>,
}

impl Host {
    fn new() -> Self {
        Self::with_tools(&["echo", "broken", "list_orders", "note", "refund", "ship", "payroll_run"])
    }

    fn with_workers() -> Self {
        let workers = Workers::in_test("script::workers::a_test_binary_can_be_its_own_worker");
        Self { workers: Some(workers), ..Self::new() }
    }

    fn with_tools(names: &[&str]) -> Self {
        let schema = json!({"type": "object", "properties": {"id": {"type": "integer"}}, "additionalProperties": true});
        let listing: Value = names.iter().map(|name| json!({"name": name, "inputSchema": schema})).collect();
        let registry = ToolRegistry::builder().server("shop", &listing).unwrap().build().unwrap();
        let policy = Policy::new()
            .rule(Rule::new("shop/echo").risk(Risk::ReadOnly))
            .rule(Rule::new("shop/list_orders").risk(Risk::ReadOnly))
            .rule(Rule::new("shop/refund").risk(Risk::Irreversible).scope("write"))
            .rule(Rule::new("shop/note").scope("write"))
            .rule(Rule::new("shop/ship").precondition(Precondition::Succeeded("shop/list_orders".into())))
            .rule(Rule::new("shop/payroll_run").risk(Risk::ReadOnly).scope("admin"));
        let mut limits = Limits::default();
        // A busy machine must not fail a test that is about something else.
        limits.time *= 30;
        Self {
            gate: Gate::builder(registry).policy(policy).build().unwrap(),
            agent: Agent::new().scopes(["write"]),
            loader: LazyLoader::builder(None)
                .scripts(Language::TypeScript)
                .signatures(false)
                .run_unloaded(true)
                .build()
                .unwrap(),
            limits,
            workers: None,
            batches: Vec::new(),
        }
    }

    fn start(&self, code: &str) -> Script {
        let call = ToolCall::new("s", "run_script", json!({"code": code}));
        match &self.workers {
            Some(workers) => workers.script(&call, self.limits),
            None => Script::in_process(&call, self.limits),
        }
    }

    fn advance(&mut self, script: &mut Script) -> Progress {
        script.advance(&mut self.loader, &self.gate, &self.agent).unwrap()
    }

    /// Runs calls until the script needs a person or ends. A tool returns its arguments, unless it is `broken`.
    fn proceed(&mut self, script: &mut Script) -> Progress {
        loop {
            let calls = match self.advance(script) {
                Progress::Run(calls) => calls,
                other => return other,
            };
            for call in calls.iter().rev() {
                let result = if call.tool() == "shop/broken" {
                    Err("disk full".into())
                } else {
                    Ok(call.arguments().clone())
                };
                script.answer(call, result).unwrap();
            }
            self.batches.push(calls);
        }
    }

    fn finish(&mut self, script: &mut Script) -> Reply {
        match self.proceed(script) {
            Progress::Done(reply) => reply,
            other => panic!("{other:?}"),
        }
    }

    fn run(&mut self, code: &str) -> Reply {
        self.finish(&mut self.start(code))
    }

    /// The names of the tools that ran: `+` within a batch, and a space between batches.
    fn ran(&self) -> String {
        let batch =
            |calls: &Vec<Call>| calls.iter().map(|call| call.tool().name()).collect::<Vec<_>>().join("+");
        self.batches.iter().map(batch).collect::<Vec<_>>().join(" ")
    }
}

#[track_caller]
fn output(code: &str) -> String {
    let reply = Host::new().run(code);
    assert!(!reply.is_error(), "{code}: {}", reply.text());
    reply.text().to_owned()
}

#[track_caller]
fn assert_fails(host: &mut Host, code: &str, words: &str) {
    let reply = host.run(code);
    assert!(reply.is_error() && reply.text().contains(words), "{code}: {}", reply.text());
}
