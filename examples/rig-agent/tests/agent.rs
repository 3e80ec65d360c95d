//! A rig agent with the hook, against the scripted endpoint.

use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rig_agent::AgentBuilder;
use rig_agent::agent::{AgentHook, DispatchAction, DispatchEvent, HookContext, HookStack};
use rig_agent::tool::{DynamicTool, ToolExecutionError, server::ToolServer};
use rig_agent_example::GateHook;
use rig_core::providers::openai::OpenAIConfig;
use scripted_endpoint::{Endpoint, assert_has};
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Settings};
use tool_attention::{Agent, Gate, LazyLoader, ToolRegistry};

const GATED: [&str; 5] =
    ["list_invoices", "send_reminder", "refund_invoice", "close_account", "export_ledger"];
const POLICY: &str = r#"{
    "roles": {"support": {"allow": ["billing/*"], "deny": ["billing/close_account"]}},
    "rules": [
        {"tools": ["billing/refund_invoice"], "risk": "irreversible"},
        {"tools": ["billing/send_reminder"], "precondition": {"succeeded": "billing/list_invoices"}}
    ]
}"#;

/// The host's approvals, which know tools only by their rig names.
struct Approvals;

impl AgentHook for Approvals {
    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        match (event.tool_name(), event.tool_args()) {
            (Some("export_ledger" | "run_shell"), _) => DispatchAction::skip("The host says no."),
            (_, Some(r#"{"customer":"alarm"}"#)) => DispatchAction::stop("The host stops the run."),
            (_, Some(r#"{"customer":"alias"}"#)) => {
                DispatchAction::rewrite_tool_args(event.kind, customer("ada"))
            }
            _ => DispatchAction::Proceed,
        }
    }
}

fn customer(name: &str) -> Value {
    json!({"customer": name})
}

type Runs = Arc<Mutex<Vec<String>>>;

/// Notes each run in `runs`, and fails for the customer `nobody`.
fn tool(name: &'static str, runs: &Runs) -> DynamicTool {
    let runs = runs.clone();
    let schema =
        json!({"type": "object", "properties": {"customer": {"type": "string"}}, "required": ["customer"]});
    DynamicTool::new(name.try_into().unwrap(), name.replace('_', " "), schema, move |arguments| {
        let customer = arguments["customer"].as_str().unwrap();
        runs.lock().unwrap().push(format!("{name} {customer}"));
        let result = match customer {
            "nobody" => Err(ToolExecutionError::not_found("No such customer.")),
            _ => Ok(format!("{name} ran").into()),
        };
        Box::pin(std::future::ready(result))
    })
}

struct Conversation {
    model: Endpoint,
    runs: Runs,
    agent: JoinHandle<Result<(), String>>,
}

impl Conversation {
    fn gated(prompts: &'static [&str]) -> Self {
        Self::start(Settings::new().whole_catalogue_budget(0), true, prompts)
    }

    fn start(settings: Settings, signatures: bool, prompts: &'static [&str]) -> Self {
        let (model, runs) = (Endpoint::start(), Runs::default());
        let gated_tools = ToolServer::new().dynamic_tools(GATED.map(|name| tool(name, &runs)).into()).run();
        let agent_tools = ToolServer::new()
            .dynamic_tools(["run_shell", "take_note"].map(|name| tool(name, &runs)).into())
            .run();
        let registry =
            ToolRegistry::builder().server("billing", &json!(gated_tools.static_tool_defs())).unwrap();
        let gate = Gate::builder(registry.build().unwrap()).policy(Policy::from_json(POLICY).unwrap());
        let hook = GateHook {
            gate: gate.settings(settings).build().unwrap(),
            agent: Agent::new().role("support"),
            loader: LazyLoader::builder(None).signatures(signatures).build().unwrap().into(),
            gated_tools,
            agent_tools: agent_tools.clone(),
            approvals: HookStack::with(Approvals),
            confirm: |call| call.arguments()["customer"] == "ada",
        };
        let client = OpenAIConfig::new("none").with_base_url(model.url()).client();
        let converse = async move {
            let builder =
                AgentBuilder::new(client.chat("scripted")).preamble("Be brief.").default_max_turns(30);
            let agent = builder.add_hook(hook).add_hook(Approvals).tool_server_handle(agent_tools).build();
            let mut history = Vec::new();
            for prompt in prompts {
                agent.chat(*prompt, &mut history).await.map_err(|error| error.to_string())?;
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { model, runs, agent: thread::spawn(move || runtime.block_on(converse)) }
    }

    /// Ends the last turn, and returns the tools that really ran.
    fn finish(mut self) -> Vec<String> {
        self.model.say("Done.");
        self.agent.join().unwrap().unwrap();
        self.model.assert_prefix_kept();
        self.runs.lock().unwrap().clone()
    }
}

#[test]
fn a_proxied_call_escapes_neither_the_policy_nor_the_hosts_approvals() {
    let mut chat = Conversation::gated(&["Hello"]);
    let model = &mut chat.model;
    assert_eq!(model.declared(), ["run_shell", "take_note", "find_tools", "call_tool", "read_result"]);
    assert!(!model.request().to_string().contains("close_account"));
    model.search("select:list_invoices,refund_invoice,export_ledger,close_account");

    assert_has(model.call_by_proxy("billing__close_account", customer("ada")), "Nothing ran");
    assert_has(model.call_by_proxy("billing__export_ledger", customer("ada")), "The host says no.");
    assert_has(model.call_by_proxy("billing__refund_invoice", customer("bob")), "not approved");
    assert_has(model.call_by_proxy("billing__list_invoices", json!({})), "Invalid arguments");
    assert_has(model.call_by_proxy("run_shell", customer("ada")), "Nothing ran");
    assert_has(model.call("run_shell", customer("ada")), "The host says no.");

    model.call_by_proxy("billing__refund_invoice", customer("ada"));
    model.call_by_proxy("billing__list_invoices", customer("alias"));
    model.call("take_note", customer("ada"));
    assert_eq!(chat.finish(), ["refund_invoice ada", "list_invoices ada", "take_note ada"]);
}

#[test]
fn the_hosts_approvals_can_stop_the_run() {
    let mut chat = Conversation::gated(&["Hello"]);
    chat.model.search("select:list_invoices");
    chat.model.send_calls(&[(
        "call_tool",
        json!({"name": "billing__list_invoices", "arguments": customer("alarm")}),
    )]);

    assert_has(chat.agent.join().unwrap().unwrap_err(), "The host stops the run.");
    assert!(chat.runs.lock().unwrap().is_empty());
}

#[test]
fn only_a_success_meets_a_precondition() {
    let mut chat = Conversation::gated(&["Hello"]);
    let model = &mut chat.model;
    model.search("select:list_invoices");
    assert_has(model.call_by_proxy("billing__list_invoices", customer("nobody")), "No such customer.");
    assert_has(model.call_by_proxy("billing__send_reminder", customer("bob")), "temporarily unavailable");
    model.call_by_proxy("billing__list_invoices", customer("ada"));
    model.search("select:send_reminder");
    model.call_by_proxy("billing__send_reminder", customer("ada"));
    assert_eq!(chat.finish(), ["list_invoices nobody", "list_invoices ada", "send_reminder ada"]);
}

#[test]
fn tools_loaded_ahead_keep_their_place_after_parallel_calls() {
    let settings = Settings::new().whole_catalogue_budget(0).threshold(0.1).top_k(1);
    let mut chat = Conversation::start(settings, false, &["Hello", "List the invoices"]);
    let model = &mut chat.model;
    let search = |query| ("find_tools", json!({"query": query}));
    model.send_calls(&[search("select:export_ledger"), search("select:refund_invoice")]);
    model.call_by_proxy("billing__refund_invoice", customer("ada"));
    model.say("Hello.");

    let last = model.request()["messages"].as_array().unwrap().last().unwrap();
    assert_has(last.to_string(), "billing__list_invoices");
    model.call_by_proxy("billing__list_invoices", customer("ada"));
    assert_eq!(chat.finish(), ["refund_invoice ada", "list_invoices ada"]);
}

#[test]
fn a_small_catalogue_is_called_directly_under_the_same_checks() {
    let mut chat = Conversation::start(Settings::new(), true, &["Hello"]);
    assert_has(chat.model.call("billing__export_ledger", customer("ada")), "The host says no.");
    assert_has(chat.model.call("billing__refund_invoice", customer("bob")), "not approved");
    chat.model.call("billing__list_invoices", customer("ada"));
    assert_eq!(chat.finish(), ["list_invoices ada"]);
}

#[test]
fn a_call_of_an_undeclared_name_runs_nothing_and_the_run_goes_on() {
    let mut chat = Conversation::gated(&["Hello"]);
    chat.model.search("select:list_invoices");
    for name in ["billing__list_invoices", "close_account"] {
        assert_has(chat.model.call(name, customer("ada")), "call_tool");
    }
    assert_eq!(chat.finish(), [""; 0]);
}

#[test]
fn the_program_answers_a_prompt() {
    let mut model = Endpoint::start();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rig-agent-example"));
    command.env_clear().args([&model.url(), "scripted", "Hello"]).stdin(Stdio::null()).stdout(Stdio::piped());
    let program = command.spawn().unwrap();

    model.search("select:list_invoices,refund_customer");
    assert_has(model.call_by_proxy("billing__list_invoices", customer("ada")), "40");
    assert_has(model.call_by_proxy("billing__refund_customer", customer("ada")), "not approved");
    model.say("She owes 40.");
    assert_eq!(program.wait_with_output().unwrap().stdout, b"She owes 40.\n");
}

#[test]
fn the_program_calls_from_a_signature_without_a_search() {
    let mut model = Endpoint::start();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rig-agent-example"));
    command.env_clear().args([&model.url(), "scripted", "Hello"]).stdin(Stdio::null()).stdout(Stdio::piped());
    let program = command.spawn().unwrap();

    assert_has(model.request().to_string(), "billing__list_invoices(customer)");
    assert_has(model.call_by_proxy("billing__list_invoices", customer("ada")), "40");
    model.say("She owes 40.");
    assert!(program.wait_with_output().unwrap().status.success());
}
