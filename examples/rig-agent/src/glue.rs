use anyhow::{Context, Result, bail};
use rig_agent::agent::*;
use rig_agent::tool::{DynamicTool, ToolExecutionError, ToolResult, server::ToolServerHandle};
use rig_core::effect::{EffectKind, Outcome};
use rig_core::error::ErrorKind;
use rig_core::message::{AssistantContent, CallId, Message, UserContent};
use tool_attention::Outcome::{Failed, Succeeded};
use tool_attention::{Agent, Gate, LazyLoader, ToolCall, Verdict, loader::Call, wire::Message as Part};

const STAND_IN: &str = "only the gate's hook can run this tool";
const UNDECLARED: &str = "Nothing ran. Call only declared tools, and a loaded one through call_tool.";

pub struct GateHook {
    pub gate: Gate,
    pub agent: Agent,
    pub loader: tokio::sync::Mutex<LazyLoader>,
    pub gated_tools: ToolServerHandle,
    pub agent_tools: ToolServerHandle,
    pub approvals: HookStack,
    pub confirm: fn(&Call) -> bool,
}

impl AgentHook for GateHook {
    async fn on_completion_call(&self, cx: &HookContext, e: CompletionCallEvent<'_>) -> CompletionCallAction {
        let history: Vec<_> = e.history.iter().chain([e.prompt]).map(parts).collect();
        let step = match self.loader.lock().await.step(&self.gate, &self.agent, &history.concat()) {
            Ok(step) => step,
            Err(error) => return CompletionCallAction::stop(error.to_string()),
        };
        for tool in step.tools() {
            let (name, schema) = (tool.name().try_into().expect("names are not empty"), tool.input_schema());
            let run = |_| Box::pin(async { Err(ToolExecutionError::other(STAND_IN)) }) as _;
            self.agent_tools.add_dynamic_tool(DynamicTool::new(name, tool.description(), schema, run));
        }
        let after: Vec<_> =
            history.iter().zip((0..history.len()).rev()).flat_map(|(p, n)| vec![n; p.len()]).collect();
        let additions = step.additions().map(|(at, text)| (after[at - 1], Message::user(text)));
        cx.scratchpad().insert::<Vec<(usize, Message)>>(additions.collect());
        CompletionCallAction::Continue
    }

    async fn on_dispatch(&self, cx: &HookContext, e: DispatchEvent<'_>) -> DispatchAction {
        let mut kind = e.kind.clone();
        let EffectKind::Completion { request, .. } = &mut kind else { return DispatchAction::Proceed };
        for (after, addition) in cx.scratchpad().get::<Vec<(usize, Message)>>().unwrap_or_default() {
            request.chat_history.insert(request.chat_history.len().saturating_sub(after), addition);
        }
        DispatchAction::Patch(kind)
    }

    async fn on_invalid_tool_call(
        &self,
        _: &HookContext,
        e: &InvalidToolCallContext,
    ) -> Option<InvalidToolCallAction> {
        (e.reason == InvalidToolCallReason::UnknownTool).then(|| InvalidToolCallAction::skip(UNDECLARED))
    }

    async fn on_outcome(&self, cx: &HookContext, e: OutcomeEvent<'_>) -> OutcomeAction {
        if e.tool_result().and_then(ToolResult::error).is_none_or(|error| error.message() != STAND_IN) {
            return OutcomeAction::Proceed;
        }
        let replace = |result| OutcomeAction::replace(Ok(Outcome::ToolResult { result }));
        self.answer(cx, e).await.map_or_else(|error| OutcomeAction::stop(error.to_string()), replace)
    }
}

impl GateHook {
    async fn answer(&self, cx: &HookContext, e: OutcomeEvent<'_>) -> Result<ToolResult> {
        let (name, args) = e.tool_name().zip(e.tool_args()).context("not a tool call")?;
        let sent = ToolCall::new(e.call_id.map_or("", id), name, args.into());
        let mut loader = self.loader.lock().await;
        let mut verdict = loader.check(&self.gate, &self.agent, &sent);
        let call = loop {
            verdict = match verdict {
                Verdict::Run(call) => break call,
                Verdict::Confirm(call) if (self.confirm)(&call) => {
                    loader.approve(&self.gate, &self.agent, &call)?
                }
                Verdict::Confirm(call) => Verdict::Reply(loader.deny(&call, "")?),
                Verdict::Reply(reply) if reply.is_error() => return Ok(ToolResult::skipped(reply.text())),
                Verdict::Reply(reply) => return Ok(ToolResult::success(reply.text().into())),
                Verdict::Pass(_) => bail!("this hook runs no scripts"),
            };
        };
        let (name, mut args) = (call.tool().name(), call.arguments().to_string());
        let kind = &EffectKind::ToolCall { name: name.into(), args: args.clone() };
        let event = DispatchEvent { kind, id: e.id, turn: e.turn, call_id: e.call_id, context: e.context };
        match self.approvals.on_dispatch(cx, event).await {
            DispatchAction::Deny(report) if report.kind == ErrorKind::Cancelled => bail!(report.message),
            DispatchAction::Deny(report) => return Ok(ToolResult::skipped(report.message)),
            DispatchAction::Patch(EffectKind::ToolCall { args: patched, .. }) => args = patched,
            DispatchAction::Patch(_) | DispatchAction::Proceed => {}
        }
        let result = self.gated_tools.execute(name, &args, &mut e.context.cloned().unwrap_or_default()).await;
        loader.record(call.id(), if result.is_success() { Succeeded } else { Failed })?;
        Ok(result)
    }
}

fn parts<'a>(message: &'a Message) -> Vec<Part<'a>> {
    let of_user = |part: &'a _| match part {
        UserContent::ToolResult(result) => Part::Result {
            call_id: id(&result.call),
            text: result.content.iter().find_map(|content| content.as_text()).unwrap_or_default(),
        },
        UserContent::Text(text) => Part::User(text.text()),
        _ => Part::User(""),
    };
    match message {
        Message::System { content } => vec![Part::System(content)],
        Message::User { content } => content.iter().map(of_user).collect(),
        Message::Assistant(said) => {
            let text = said.content.iter().find_map(|part| match part {
                AssistantContent::Text(text) => Some(text.text()),
                _ => None,
            });
            vec![Part::Assistant(text.unwrap_or_default())]
        }
    }
}

fn id(call: &CallId) -> &str {
    call.provider().map_or("", |id| id.as_str())
}
