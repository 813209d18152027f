//! Other MCP servers behind the gate.

mod faults;
mod import;
mod managing;
pub mod menu;
mod pins;
mod relay;
mod verbs;
