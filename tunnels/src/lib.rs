//! Tunnel providers, and the supervisor that keeps one's program running.
//! Internal to Superagent: no stable API.
//!
//! A [`Plan`] is handed its secrets. They reach the program through its environment, never its
//! arguments, and are struck from its log.

#[cfg(not(unix))]
compile_error!("Superagent needs Linux or macOS. On Windows, build and run it in WSL2: see docs/install.md.");

mod child;
mod cloudflare;
mod folder;
pub mod lock;
mod log;
mod openai;
mod program;
mod provider;
mod signs;
mod status;
mod supervisor;

pub use cloudflare::Cloudflare;
pub use folder::Folder;
pub use log::BoundedLog;
pub use openai::{OpenAi, OpenAiAuth};
pub use program::{CLOUDFLARED, Program, TUNNEL_CLIENT};
pub use provider::{Plan, Provider};
pub use status::{Cause, Identity, Problem, State, Status};
pub use supervisor::{Gateway, Presence, supervise};
