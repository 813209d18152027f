//! Finding, installing and running ONNX Runtime and models. Internal to Superagent: no stable API.
//!
//! Both are optional, so nothing is linked: they are loaded at run time, from the [`FOLDER`] that callers pass in.

mod detector;
mod model;
pub mod runtime;
mod sentences;
mod wordpiece;

use std::path::{Path, PathBuf};

pub use detector::{Detection, Detector, Format};
pub use model::Model;
pub use sentences::{DIMENSIONS, Encoder, SENTENCE_MODEL, Vector, unit};

/// The subfolder of the state folder that holds the runtime and the models.
pub const FOLDER: &str = "onnx";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("The model is not installed. Run: {}", .0.setup)]
    NoModel(&'static Model),
    #[error("The model's files are damaged. Run: {}", .0.setup)]
    DamagedModel(&'static Model),
    #[error("No ONNX Runtime 1.{minor} or later could be loaded ({0}). Run: superagent setup search", minor = ort::MINOR_VERSION)]
    NoRuntime(String),
    #[error("ORT_DYLIB_PATH names no usable ONNX Runtime ({0}). Correct it or unset it.")]
    NamedRuntime(String),
    #[error("pip could not install onnxruntime: {0}\nInstall Python 3 with pip, or set ORT_DYLIB_PATH to the library.")]
    Pip(String),
    #[error("{url} could not be downloaded: {cause}. Try again, set HF_ENDPOINT to a mirror, or pass --from FOLDER.")]
    Download { url: String, cause: String },
    #[error("{} has no {file} with the checksum of {repository}'s. Pass a copy of that repository.", folder.display())]
    NotInFolder { folder: PathBuf, file: &'static str, repository: &'static str },
    #[error("{}: {cause}. Check its permissions and the free space.", path.display())]
    Io { path: PathBuf, cause: String },
    #[error("ONNX Runtime could not run the model: {0}. Try another build of it, through ORT_DYLIB_PATH.")]
    Inference(String),
    #[error("The file is no usable detector: {0}. Export it to ONNX in RF-DETR's or DETR's format.")]
    UnfitDetector(String),
}

impl Error {
    /// The message for a client, which is not to learn this machine's paths.
    pub fn without_paths(&self) -> String {
        let what = match self {
            Self::NoModel(_) | Self::DamagedModel(_) => return self.to_string(),
            Self::NoRuntime(_) | Self::NamedRuntime(_) => "ONNX Runtime is missing, broken or too old",
            _ => "The model could not be run",
        };
        format!("{what}. `superagent doctor` gives the cause.")
    }

    /// As [`Self::without_paths`], for a failure of the detector.
    pub fn for_detector_clients(&self) -> &'static str {
        match self {
            Self::NoRuntime(_) | Self::NamedRuntime(_) => {
                "ONNX Runtime is missing, broken or too old. The owner can run: superagent setup vision FILE"
            }
            _ => "The detector could not be run. The owner can run: superagent setup vision FILE",
        }
    }

    fn at(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Io { path: path.to_owned(), cause: error.to_string() }
    }

    fn inference(error: impl ToString) -> Self {
        Self::Inference(error.to_string())
    }
}

/// An error with its causes, which is where `reqwest` and `libloading` say what went wrong.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
