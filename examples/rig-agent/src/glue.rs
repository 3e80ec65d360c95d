use anyhow::{Context, Result, bail};
use rig_agent::agent::{InvalidToolCallAction as Recovery, *};
use rig_agent::tool::{DynamicTool, ToolExecutionError, ToolResult, server::ToolServerHandle};
use rig_core::message::{AssistantContent, Message, ToolResultContent, UserContent};
use rig_core::transcript::assistant_text_from_choice as text_of;
use rig_core::{effect::*, error::ErrorKind};
use tool_attention::{Agent, Call, Gate, LazyLoader, Outcome::*, ToolCall, Verdict, loader::Step, wire};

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
        let history: Vec<_> = e.history.iter().chain([e.prompt]).map(neutral).collect();
        let step = match self.loader.lock().await.step(&self.gate, &self.agent, &history) {
            Ok(step) => step,
            Err(error) => return CompletionCallAction::stop(error.to_string()),
        };
        for tool in step.tools() {
            let (name, schema) = (tool.name().try_into().expect("names are not empty"), tool.input_schema());
            let run = |_| Box::pin(async { Err(ToolExecutionError::other(STAND_IN)) }) as _;
            self.agent_tools.add_dynamic_tool(DynamicTool::new(name, tool.description(), schema, run));
        }
        cx.scratchpad().insert((history.len(), step));
        CompletionCallAction::Continue
    }

    async fn on_dispatch(&self, cx: &HookContext, e: DispatchEvent<'_>) -> DispatchAction {
        let mut kind = e.kind.clone();
        let EffectKind::Completion { request, .. } = &mut kind else { return DispatchAction::Proceed };
        let Some((length, step)) = cx.scratchpad().get::<(usize, Step)>() else {
            return DispatchAction::Proceed;
        };
        // rig may have put its preamble before the history.
        let start = request.chat_history.len().saturating_sub(length);
        for (at, message) in request.chat_history.iter_mut().skip(start).enumerate() {
            let Message::User { content } = message else { continue };
            let results = content.iter_mut().filter_map(|part| match part {
                UserContent::ToolResult(result) => Some(result),
                _ => None,
            });
            for (result, short) in
                results.enumerate().filter_map(|(nth, result)| Some((result, step.result(at, nth)?)))
            {
                result.content.retain(|part| part.as_text().is_none());
                result.content.insert(0, ToolResultContent::text(short));
            }
        }
        for (at, text) in step.additions().rev() {
            request.chat_history.insert(start + at, Message::user(text));
        }
        DispatchAction::Patch(kind)
    }

    async fn on_invalid_tool_call(&self, _: &HookContext, e: &InvalidToolCallContext) -> Option<Recovery> {
        (e.reason == InvalidToolCallReason::UnknownTool).then(|| Recovery::skip(UNDECLARED))
    }

    async fn on_outcome(&self, cx: &HookContext, e: OutcomeEvent<'_>) -> OutcomeAction {
        if e.tool_result().and_then(ToolResult::error).is_none_or(|error| error.message() != STAND_IN) {
            return OutcomeAction::Proceed;
        }
        let replace = |result| OutcomeAction::replace(Ok(Outcome::ToolResult { result }));
        answer(self, cx, e).await.map_or_else(|error| OutcomeAction::stop(error.to_string()), replace)
    }
}

async fn answer(hook: &GateHook, cx: &HookContext, e: OutcomeEvent<'_>) -> Result<ToolResult> {
    let ((id, name), args) = e.call_id.zip(e.tool_name()).zip(e.tool_args()).context("not a tool call")?;
    let mut loader = hook.loader.lock().await;
    let cleared = match loader.check(&hook.gate, &hook.agent, &ToolCall::new(id.wire(), name, args.into())) {
        Verdict::Run(call) => Ok(call),
        Verdict::Confirm(call) if (hook.confirm)(&call) => loader.approve(&hook.gate, &hook.agent, &call)?,
        Verdict::Confirm(call) => Err(loader.deny(&call, "")?),
        Verdict::Reply(reply) => Err(reply),
        Verdict::Pass(_) => bail!("this hook runs no scripts"),
    };
    let call = match cleared {
        Ok(call) => call,
        Err(reply) if reply.is_error() => return Ok(ToolResult::skipped(reply.text())),
        Err(reply) => return Ok(ToolResult::success(reply.text().into())),
    };
    let (name, args) = (call.tool().name(), call.arguments().to_string());
    let kind = &EffectKind::ToolCall { name: name.into(), args: args.clone() };
    let event = DispatchEvent { kind, id: e.id, turn: e.turn, call_id: e.call_id, context: e.context };
    let (tools, context) = (&hook.gated_tools, &mut e.context.cloned().unwrap_or_default());
    let result = match hook.approvals.on_dispatch(cx, event).await {
        DispatchAction::Deny(report) if report.kind == ErrorKind::Cancelled => bail!(report.message),
        DispatchAction::Deny(report) => ToolResult::skipped(report.message),
        DispatchAction::Patch(EffectKind::ToolCall { args, .. }) => tools.execute(name, &args, context).await,
        DispatchAction::Patch(_) | DispatchAction::Proceed => tools.execute(name, &args, context).await,
    };
    loader.record_call(&call, if result.is_success() { Succeeded } else { Failed })?;
    Ok(result)
}

fn neutral(message: &Message) -> wire::Message<'_> {
    let parts = match message {
        Message::System { content } => return wire::Message::system(content),
        Message::Assistant(said) => {
            return said.content.iter().fold(
                wire::Message::assistant(text_of(&said.content)),
                |said, part| {
                    let AssistantContent::ToolCall(call) = part else { return said };
                    let arguments = call.function.arguments.clone().into();
                    said.call(&ToolCall::new(call.id.wire(), call.function.name.to_string(), arguments))
                },
            );
        }
        Message::User { content } => content.iter(),
    };
    parts.fold(wire::Message::user(message.rag_text().unwrap_or_default()), |user, part| {
        let UserContent::ToolResult(result) = part else { return user };
        user.result(result.call.wire(), result.content.iter().filter_map(|c| c.as_text()).collect::<String>())
    })
}
