//! The files of a model, as Hugging Face lays them out.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

use super::Pooling;
use crate::error::{Error, Result};
use crate::json;

pub(in crate::score) const TOKENIZER: &str = "tokenizer.json";
pub(in crate::score) const POOLING: &str = "1_Pooling/config.json";
/// In order of preference.
pub(in crate::score) const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

const ADVICE: &str = "a model's folder holds `tokenizer.json` and `onnx/model_quantized.onnx` or `onnx/model.onnx`, as at huggingface.co/Xenova/all-MiniLM-L6-v2";

pub(super) fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::scorer(format!("cannot load `{}`: {cause}; {ADVICE}", path.display()))
}

pub(super) fn weights(folder: &Path, chosen: Option<&Path>) -> Result<PathBuf> {
    fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))?;
    let usual = || WEIGHTS.iter().map(|file| folder.join(file)).find(|path| path.is_file());
    let path = chosen.map(|file| folder.join(file)).or_else(usual);
    let path = path.ok_or_else(|| unreadable(folder, "it has no ONNX file"))?;
    // Further sessions open it later, when the working directory may be another.
    std::path::absolute(&path).map_err(|cause| unreadable(&path, cause))
}

/// The pooling that a sentence-transformers model declares, if it does.
pub(super) fn pooling(folder: &Path) -> Result<Option<Pooling>> {
    let path = folder.join(POOLING);
    let config: Value = match fs::read_to_string(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => json::parse(&read.map_err(|cause| unreadable(&path, cause))?)
            .map_err(|cause| unreadable(&path, cause))?,
    };
    let modes = [
        ("pooling_mode_cls_token", "cls", Pooling::First),
        ("pooling_mode_mean_tokens", "mean", Pooling::Mean),
        ("pooling_mode_lasttoken", "lasttoken", Pooling::Last),
    ];
    let declared = modes.into_iter().find(|(flag, name, _)| {
        config.get(flag) == Some(&Value::Bool(true))
            || config.get("pooling_mode").is_some_and(|mode| mode == name)
    });
    let unknown = || {
        Error::scorer(format!(
            "`{}` names no known pooling; choose one with `OnnxBuilder::pooling`",
            path.display()
        ))
    };
    declared.map(|(.., pooling)| Some(pooling)).ok_or_else(unknown)
}

/// Tells models apart by content, so that saved vectors survive a move and not a change of weights.
pub(super) fn digest(tokenizer: &str, weights: &Path) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    hasher.update(tokenizer.as_bytes());
    io::copy(&mut File::open(weights)?, &mut hasher)?;
    Ok(hasher.digest())
}

/// Changes when the file is replaced.
pub(super) fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
