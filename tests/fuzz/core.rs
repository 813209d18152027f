//! The part of `tools/core` that the parsers use, under that crate's name.

#[path = "../../tools/core/src"]
mod included {
    pub mod error;
    pub mod limits;
    pub mod ssh_target;
    pub mod text;
}

pub use included::error::{Code, Result, ToolError};
pub use included::ssh_target::SshTarget;
pub use included::{limits, text};

pub type Object = serde_json::Map<String, serde_json::Value>;
