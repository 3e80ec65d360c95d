//! One loaded copy of a model.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ndarray::{ArrayView2, Axis};
use ort::environment::Environment;
use ort::value::Tensor;

use super::{Pooling, folder};
use crate::error::{Error, Result};

const POOLED_OUTPUT: &str = "sentence_embedding";
const TOKEN_OUTPUTS: [&str; 2] = ["last_hidden_state", "token_embeddings"];

/// What it takes to open another session.
pub(super) struct Recipe {
    environment: Environment,
    weights: PathBuf,
    stamp: Option<(u64, SystemTime)>,
}

pub(super) struct Session(ort::session::Session);

impl Recipe {
    pub fn new(environment: Environment, weights: PathBuf) -> Self {
        Self { stamp: stamp(&weights), environment, weights }
    }

    pub fn open(&self) -> Result<Session> {
        // One thread for each session: a short text gains little from more, and idle ones spin.
        let open = || -> ort::Result<_> {
            ort::session::Session::builder(&self.environment)?
                .with_intra_threads(1)?
                .commit_from_file(&self.weights)
        };
        open().map(Session).map_err(|cause| folder::unreadable(&self.weights, cause))
    }

    /// Another session, unless the file has been replaced: its vectors would not fit the first one's.
    pub fn reopen(&self) -> Option<Session> {
        (stamp(&self.weights) == self.stamp).then(|| self.open().ok())?
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Session {
    pub fn pools_itself(&self) -> bool {
        self.0.outputs().iter().any(|output| output.name() == POOLED_OUTPUT)
    }

    /// The vector of one text. Texts never share a pass: that is no faster, and an int8 model's
    /// vectors would then depend on their neighbours.
    pub fn run(&mut self, tokens: &[i64], pooling: Option<Pooling>) -> Result<Vec<f32>> {
        let failed = |cause: ort::Error| {
            Error::scorer(format!(
                "the model failed on a text of {} tokens: {cause}; check that the tokenizer belongs to it and that `max_tokens` is within its limit",
                tokens.len()
            ))
        };
        let mut inputs = Vec::new();
        for name in self.0.inputs().iter().map(|input| input.name()) {
            let values = match name {
                "input_ids" => tokens.to_vec(),
                "attention_mask" => vec![1; tokens.len()],
                "token_type_ids" => vec![0; tokens.len()],
                "position_ids" => (0..).take(tokens.len()).collect(),
                _ => return Err(not_an_encoder(&format!("takes the input `{name}`"))),
            };
            inputs.push((name.to_owned(), Tensor::from_array(([1, tokens.len()], values)).map_err(failed)?));
        }
        let outputs = self.0.run(inputs).map_err(failed)?;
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
