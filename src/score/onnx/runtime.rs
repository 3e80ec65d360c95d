//! Starts ONNX Runtime, and opens and runs its sessions. A session is one loaded copy of a model.

use std::path::Path;
use std::sync::Mutex;

use ndarray::{ArrayView2, Axis};
use ort::environment::{Environment, EnvironmentBuilder};
use ort::session::Session;
use ort::value::Tensor;

use super::{Pooling, folder};
use crate::error::{Error, Result};
use crate::lock;

pub(super) const POOLED_OUTPUT: &str = "sentence_embedding";
const TOKEN_OUTPUTS: [&str; 2] = ["last_hidden_state", "token_embeddings"];

/// A process can only ever make one environment.
static SHARED: Mutex<Option<Environment>> = Mutex::new(None);

/// A failure is not remembered, so a call after the library has been installed succeeds.
pub(super) fn environment(library: Option<&Path>) -> Result<Environment> {
    let mut shared = lock(&SHARED);
    if let Some(environment) = &*shared {
        return Ok(environment.clone());
    }
    let built = start(library)?.with_name("tool-attention").with_telemetry(false).build().map_err(|cause| {
        Error::scorer(format!(
            "ONNX Runtime did not start: {cause}; if this program uses ort itself, pass its environment to `OnnxBuilder::environment` (feature `unstable-ort`)"
        ))
    })?;
    Ok(shared.insert(built).clone())
}

/// `ort::init` would panic on a missing library, where `init_from` returns an error.
#[cfg(feature = "load-dynamic")]
fn start(library: Option<&Path>) -> Result<EnvironmentBuilder> {
    use std::env::{self, consts};

    let library = library
        .map(Path::to_owned)
        .or_else(|| env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(Into::into))
        .unwrap_or_else(|| format!("{}onnxruntime{}", consts::DLL_PREFIX, consts::DLL_SUFFIX).into());
    ort::init_from(library).map_err(|cause| {
        Error::scorer(format!(
            "ONNX Runtime is missing or unusable: {cause}; install 1.17 or later (`pip install onnxruntime` holds a copy) and set ORT_DYLIB_PATH to its shared library"
        ))
    })
}

#[cfg(not(feature = "load-dynamic"))]
fn start(_library: Option<&Path>) -> Result<EnvironmentBuilder> {
    Ok(ort::init())
}

pub(super) fn open(environment: &Environment, weights: &Path) -> Result<Session> {
    // One thread for each session: a short text gains little from more, and idle ones spin.
    let open = || -> ort::Result<_> {
        Session::builder(environment)?.with_intra_threads(1)?.commit_from_file(weights)
    };
    open().map_err(|cause| folder::unreadable(weights, cause))
}

/// The vector of one text. Texts never share a pass: that is no faster, and an int8 model's
/// vectors would then depend on their neighbours.
pub(super) fn run(session: &mut Session, tokens: &[i64], pooling: Option<Pooling>) -> Result<Vec<f32>> {
    let failed = |cause: ort::Error| {
        Error::scorer(format!(
            "the model failed on a text of {} tokens: {cause}; check that the tokenizer belongs to it and that `max_tokens` is within its limit",
            tokens.len()
        ))
    };
    let mut inputs = Vec::new();
    for name in session.inputs().iter().map(|input| input.name()) {
        let values = match name {
            "input_ids" => tokens.to_vec(),
            "attention_mask" => vec![1; tokens.len()],
            "token_type_ids" => vec![0; tokens.len()],
            "position_ids" => (0..).take(tokens.len()).collect(),
            _ => return Err(not_an_encoder(&format!("takes the input `{name}`"))),
        };
        inputs.push((name.to_owned(), Tensor::from_array(([1, tokens.len()], values)).map_err(failed)?));
    }
    let outputs = session.run(inputs).map_err(failed)?;
    let names = if pooling.is_some() { &TOKEN_OUTPUTS[..] } else { &[POOLED_OUTPUT] };
    let output = names.iter().copied().chain(outputs.keys().filter(|name| *name != "logits"));
    let output = output.filter_map(|name| outputs.get(name)).next();
    let output = output.ok_or_else(|| not_an_encoder("gives no hidden states"))?;
    let (shape, values) = output.try_extract_tensor::<f32>().map_err(failed)?;
    let pooled = match **shape {
        [1, _] => Some(values.to_vec()),
        [1, rows, columns] => ArrayView2::from_shape((rows as usize, columns as usize), values)
            .ok()
            .and_then(|states| pool(states, pooling.unwrap_or(Pooling::Mean))),
        _ => None,
    };
    pooled.ok_or_else(|| not_an_encoder(&format!("gives an output of shape {shape}")))
}

fn pool(states: ArrayView2<'_, f32>, pooling: Pooling) -> Option<Vec<f32>> {
    match pooling {
        Pooling::Mean => states.mean_axis(Axis(0)).map(|mean| mean.to_vec()),
        Pooling::First => states.outer_iter().next().map(|row| row.to_vec()),
        Pooling::Last => states.outer_iter().next_back().map(|row| row.to_vec()),
    }
}

fn not_an_encoder(problem: &str) -> Error {
    Error::scorer(format!("the model {problem}; use a text encoder that was exported for feature extraction"))
}
