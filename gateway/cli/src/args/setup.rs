//! The verbs under `superagent setup`.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Debug, Subcommand)]
pub enum Setup {
    /// Install the model that finds tools by meaning, and ONNX Runtime if there is none
    Search {
        /// Take the model from this copy of Xenova/all-MiniLM-L6-v2, not from Hugging Face
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
    },
    /// Install a detector that finds controls in screenshots, and ONNX Runtime if there is none
    Vision {
        /// An ONNX model in RF-DETR's or DETR's format
        file: PathBuf,
    },
}
