//! Why the gateway could not start or go on, worded for the owner.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("There is no home folder to keep state in. Set SUPERAGENT_CONFIG_DIR.")]
    NoStateFolder,
    #[error("{}: {source}.", .path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("The key {} is damaged. Restore it from a backup, or delete it and have every client sign in again.", .0.display())]
    DamagedKey(PathBuf),
    #[error("{} is damaged, or was encrypted under another secret.key. Delete it, and enter its credential again.", .0.display())]
    Undecryptable(PathBuf),
    #[error("The store {store} belongs with another secret.key. Copy the first replica's to {}, with mode 0600.", .key.display())]
    OtherKey { store: String, key: PathBuf },
    #[error(
        "Running processes of this state folder use the store {0}, and would miss what is revoked in another. Stop them (`superagent stop`, IDEs, terminal sessions), or set another SUPERAGENT_CONFIG_DIR."
    )]
    StoreInUse(String),
    #[error("{} could not be imported: {cause}. Mend it or move it away; it was left as it is.", .path.display())]
    Import { path: PathBuf, cause: String },
    #[error(
        "Port {0} is already in use. `superagent status` shows whether it is Superagent's. Stop what has it, or pass --port."
    )]
    PortTaken(u16),
    #[error("Port {port} can't be listened on: {source}.")]
    Listen { port: u16, source: io::Error },
    #[error("The MCP client did not get through its opening request: {0}.")]
    Handshake(String),
    #[error("{}", .0.message)]
    Refused(#[from] superagent_core::ToolError),
    #[error(transparent)]
    Store(#[from] superagent_store::Error),
    #[error(transparent)]
    Auth(#[from] superagent_auth::Unavailable),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { path: path.to_owned(), source }
    }

    /// The `code` of the command line's JSON.
    pub fn code(&self) -> &'static str {
        use superagent_store::Error::{Damaged, TooNew};
        match self {
            Self::NoStateFolder | Self::File { .. } | Self::Listen { .. } => "io_error",
            Self::DamagedKey(_) | Self::Undecryptable(_) | Self::Store(Damaged { .. }) => "store_damaged",
            Self::Store(TooNew { .. }) => "store_too_new",
            Self::Store(superagent_store::Error::BadAddress(_)) => "usage",
            Self::OtherKey { .. } => "store_key_mismatch",
            Self::StoreInUse(_) => "store_in_use",
            Self::Store(_) | Self::Auth(_) => "store_unavailable",
            Self::Import { .. } => "import_failed",
            Self::PortTaken(_) => "port_in_use",
            Self::Handshake(_) => "protocol_error",
            Self::Refused(error) => error.code.into(),
        }
    }
}
