//! How far a connection got, and what would get it further.

use russh::keys::ssh_key::Fingerprint;
use superagent_core::{Code, ToolError};

/// The steps of connecting, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Settings,
    Dns,
    Tcp,
    HostKey,
    Login,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::Settings, Self::Dns, Self::Tcp, Self::HostKey, Self::Login];

    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Dns => "dns",
            Self::Tcp => "tcp",
            Self::HostKey => "host_key",
            Self::Login => "login",
        }
    }

    pub(super) fn failed(self, what: impl Into<String>, next: impl Into<String>) -> Failure {
        Failure { stage: self, what: what.into(), next: next.into(), unknown_key: None }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{what} {next}")]
pub struct Failure {
    pub stage: Stage,
    pub what: String,
    pub next: String,
    /// The host's key, if all that is wrong with it is that nobody has accepted it yet.
    pub unknown_key: Option<Box<Fingerprint>>,
}

impl From<russh::Error> for Failure {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { theirs, .. } => Stage::HostKey.failed(
                format!("The SSH server offers only algorithms that the gateway lacks: {:?}.", theirs.join(", ")),
                "Enable an Ed25519, ECDSA or RSA (SHA-2) host key, Curve25519 or ECDH, and AES-GCM or ChaCha20 on it.",
            ),
            error => Stage::Tcp.failed(
                format!("The SSH handshake broke off: {error}."),
                "Check that an SSH server listens on that port, then try again.",
            ),
        }
    }
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        let error = Code::ProviderUnavailable.because(failure.to_string()).with("stage", failure.stage.name());
        match failure.unknown_key {
            Some(fingerprint) => error.with("hostKey", fingerprint.to_string()).with("problem", failure.what),
            None => error,
        }
    }
}
