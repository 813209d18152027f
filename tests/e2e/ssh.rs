//! What only SSH projects have: connections, drops, transfers and chains.

mod chains;
mod commands;
mod connecting;
mod files;
mod git;
mod transfer;
