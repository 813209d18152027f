//! The ONNX Runtime library: from `ORT_DYLIB_PATH`, the system, or its makers' wheel.

use std::env::consts::DLL_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use ort::environment::Environment;
use parking_lot::Mutex;
use tokio::process::Command;

use crate::{Error, Result, with_causes};

const PIP_TIME: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
pub struct Runtime {
    pub library: PathBuf,
    pub environment: Environment,
}

/// A process can load only one. A failure is not remembered, so that a later installation is found.
pub fn load(folder: &Path) -> Result<Runtime> {
    static LOADED: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut loaded = LOADED.lock();
    if let Some(runtime) = &*loaded {
        return Ok(runtime.clone());
    }
    let runtime = match std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()) {
        Some(named) => open(named.into()).map_err(Error::NamedRuntime)?,
        None => open(library_name().into())
            .or_else(|_| open("libonnxruntime.so.1".into()))
            .or_else(|of_system| if installed(folder).exists() { open(installed(folder)) } else { Err(of_system) })
            .map_err(Error::NoRuntime)?,
    };
    Ok(loaded.insert(runtime).clone())
}

fn open(library: PathBuf) -> Result<Runtime, String> {
    let builder = ort::init_from(&library).map_err(|error| match &error {
        ort::LoadDynamicError::Dlopen { error, .. } => with_causes(error),
        _ => error.to_string(),
    })?;
    let environment = builder.with_telemetry(false).build().map_err(|error| error.to_string())?;
    Ok(Runtime { library, environment })
}

fn library_name() -> String {
    format!("libonnxruntime{DLL_SUFFIX}")
}

fn installed(folder: &Path) -> PathBuf {
    folder.join(library_name())
}

/// Keeps the library of the `onnxruntime` wheel, and nothing else of it.
pub async fn install(folder: &Path) -> Result<()> {
    let scratch = tempfile::tempdir_in(folder).map_err(Error::at(folder))?;
    let scratch = scratch.path();
    let mut python = PathBuf::from("python3");
    if run(&python, "-m pip --version", scratch).await.is_err() {
        run(&python, "-m venv venv", scratch).await?;
        python = scratch.join("venv/bin/python");
    }
    let wanted = format!("onnxruntime>=1.{},<2", ort::MINOR_VERSION);
    let options = "--quiet --no-input --no-user --no-deps --no-compile --only-binary :all: --target wheel";
    run(&python, &format!("-m pip install {options} {wanted}"), scratch).await?;

    let unpacked = scratch.join("wheel/onnxruntime/capi");
    let library = fs::read_dir(&unpacked)
        .map_err(Error::at(&unpacked))?
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("libonnxruntime."))
        .ok_or_else(|| Error::Pip("the wheel for this platform has no shared library.".to_owned()))?;
    fs::rename(library.path(), installed(folder)).map_err(Error::at(folder))
}

/// In `scratch`, because `python -m` imports from the current folder.
async fn run(python: &Path, arguments: &str, scratch: &Path) -> Result<()> {
    let mut command = Command::new(python);
    command.args(arguments.split(' ')).current_dir(scratch).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PIP_TIME, command.output())
        .await
        .map_err(|_| Error::Pip("it took too long.".to_owned()))?
        .map_err(|error| Error::Pip(format!("python3: {error}.")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let said = said.trim();
    Err(Error::Pip(said[said.ceil_char_boundary(said.len().saturating_sub(600))..].to_owned()))
}
