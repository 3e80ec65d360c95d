//! ONNX Runtime's environment, of which a process can only ever make one.

use std::path::Path;
use std::sync::Mutex;

use ort::environment::{Environment, EnvironmentBuilder};

use crate::error::{Error, Result};
use crate::score::lock;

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
