//! A client of other MCP servers, of either revision, on stdio or HTTP. Internal to Superagent: no stable API.
//!
//! It speaks plain JSON, so that results pass unchanged, a server's request can be tied to its call, and nothing is
//! sent twice unless the server is known not to have run it.

mod exchange;
mod handshake;
pub mod headers;
mod http;
mod inventory;
mod link;
mod notices;
mod pace;
mod peer;
mod pool;
mod process;
mod slot;
pub mod sse;
mod stats;
mod stdio;
mod switchboard;
mod transport;
pub mod web;

pub use exchange::{Event, Exchange, RpcError, Wishes};
pub use inventory::{Extent, Inventory};
pub use notices::Notice;
pub use peer::Peer;
pub use pool::Pool;
pub use stats::{State, Stats};
pub use transport::{Tokens, Transport, Upstream};

/// The gateway's own limit on a message.
pub const MESSAGE_BYTES: usize = 16 << 20;
const VERSION: &str = env!("CARGO_PKG_VERSION");
