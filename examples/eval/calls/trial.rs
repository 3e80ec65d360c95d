//! One request, shown to the model in one form.

use std::error::Error;

use serde::Serialize;
use serde_json::{Value, json};
use tool_attention::gate::Settings;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, Verdict};

use super::endpoint::{Endpoint, Failure};
use super::request::Request;

const DIALECT: Dialect = Dialect::OpenAiChat;
const SYSTEM_TEXT: &str = "Answer the user's request with one tool call.";

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// Every tool in the request's `tools`.
    Declared,
    /// Every definition loaded as text, and called through call_tool.
    Definitions,
    /// Only signatures, called through call_tool.
    Signatures,
    /// As `definitions`, with the arguments of call_tool as JSON text.
    Strings,
}

/// What became of one of the model's responses.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Right,
    /// The gate would have run it, but it is not an accepted call.
    Wrong,
    Refused,
    Searched,
    NoCall,
    Error,
}

#[derive(Default, Serialize)]
pub struct Trial {
    /// One ending, or two if the gate answered the first call itself.
    pub endings: Vec<Ending>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The messages after the user's.
    pub transcript: Vec<Value>,
    pub error: Option<String>,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Declared => "declared",
            Self::Definitions => "definitions",
            Self::Signatures => "signatures",
            Self::Strings => "strings",
        }
    }

    /// A gate and a loader that show every tool in this form, however few the tools, and predict nothing.
    fn set_up(self, request: &Request) -> Result<(Gate, LazyLoader), Box<dyn Error>> {
        let index_budget = if self == Self::Signatures { usize::MAX } else { 0 };
        let settings = Settings::new().top_k(0).whole_catalogue_budget(0).index_budget(index_budget);
        let gate = Gate::builder(request.registry.clone()).settings(settings).build()?;
        let is_gated = self != Self::Declared;
        let mut loader = LazyLoader::builder(DIALECT)
            .search(is_gated)
            .signatures(is_gated)
            .string_arguments(self == Self::Strings)
            .build()?;
        if matches!(self, Self::Definitions | Self::Strings) {
            request.registry.tools().iter().try_for_each(|tool| loader.prefetch(&gate, tool.id()))?;
        }
        Ok((gate, loader))
    }
}

/// `body` has the model's name and options.
pub fn run(
    endpoint: &Endpoint,
    mut body: Value,
    request: &Request,
    form: Form,
) -> Result<Trial, Box<dyn Error>> {
    let (gate, mut loader) = form.set_up(request)?;
    let agent = Agent::new();
    let opening =
        [json!({"role": "system", "content": SYSTEM_TEXT}), json!({"role": "user", "content": request.user})];
    let mut trial = Trial::default();
    while matches!(trial.endings[..], [] | [Ending::Refused | Ending::Searched]) {
        body["messages"] = opening.iter().chain(&trial.transcript).cloned().collect();
        let response = match endpoint.complete(loader.prepare(&gate, &agent, &body)?.body()) {
            Ok(response) => response,
            Err(Failure::OfRequest(error)) => return Ok(trial.failed(error)),
            Err(Failure::OfEndpoint(error)) => return Err(error.into()),
        };
        trial.input_tokens += response["usage"]["prompt_tokens"].as_u64().unwrap_or_default();
        trial.output_tokens += response["usage"]["completion_tokens"].as_u64().unwrap_or_default();
        let calls = match DIALECT.tool_calls(&response) {
            Ok(calls) => calls,
            Err(error) => return Ok(trial.failed(error.to_string())),
        };
        trial.transcript.push(response["choices"][0]["message"].clone());
        let verdicts: Vec<_> = calls.iter().map(|call| loader.check(&gate, &agent, call)).collect();
        trial.endings.push(match verdicts.first() {
            Some(Verdict::Run(call) | Verdict::Confirm(call))
                if request.accepts(call.tool(), call.arguments()) =>
            {
                Ending::Right
            }
            // Where a file accepts values that its own schema forbids, the model is not at fault.
            Some(Verdict::Reply(reply))
                if reply.refusal() == Some(Refusal::InvalidArguments)
                    && request.accepts_as_sent(&calls[0]) =>
            {
                Ending::Right
            }
            Some(Verdict::Reply(reply)) if reply.refusal().is_some() => Ending::Refused,
            Some(Verdict::Reply(_)) => Ending::Searched,
            Some(_) => Ending::Wrong,
            None => Ending::NoCall,
        });
        if let Some(Verdict::Reply(_)) = verdicts.first() {
            let replies = calls.iter().zip(verdicts).map(|(call, verdict)| match verdict {
                Verdict::Reply(reply) => reply,
                _ => call.fail("Not run. Make one call at a time."),
            });
            trial.transcript.extend(DIALECT.replies(&replies.collect::<Vec<_>>()));
        }
    }
    Ok(trial)
}

impl Trial {
    fn failed(mut self, error: String) -> Self {
        self.endings.push(Ending::Error);
        Self { error: Some(error), ..self }
    }
}
