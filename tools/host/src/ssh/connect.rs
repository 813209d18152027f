//! Opens an SSH connection as `ssh` would with the owner's settings, but never asks a question.

mod config;
mod failure;
mod known_hosts;
mod login;
mod route;
mod survey;
mod text;
mod turns;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use russh::client::{self, Handle};
use russh::keys::PublicKeyOrCertificate;
pub use russh::keys::ssh_key::Fingerprint;
use russh::{Preferred, cipher};
use superagent_core::SshTarget;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::failure::{Failure, Stage};
use self::known_hosts::Record;
use self::route::{Account, Hop};
pub use self::survey::Found;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How long one address of a host has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const CHECK_THE_HOST: &str = "Check that the host is up and that its SSH server listens on that port.";

/// What to do about a host that known_hosts doesn't list. A changed or revoked key is refused regardless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownKey {
    Refuse,
    Accept,
    /// Accept the key that the owner was shown, and no other.
    AcceptOnly(Fingerprint),
}

pub struct Connection {
    pub handle: Handle<HostCheck>,
    /// The connections that carry this one.
    _jumps: Vec<Handle<HostCheck>>,
}

pub struct HostCheck {
    record: Record,
    unknown: UnknownKey,
}

impl client::Handler for HostCheck {
    type Error = Failure;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Failure> {
        self.record.check(shown, self.unknown).map(|()| true)
    }
}

pub async fn connect(target: &SshTarget, unknown: UnknownKey) -> Result<Connection, Failure> {
    connect_within(target, unknown, TIME_LIMIT).await
}

/// The logins that the settings lead to, as `user@host:port through user@jump:port`. It connects to nothing.
pub fn way_to(target: &SshTarget) -> Result<String, Failure> {
    let hops = route::route(target, &Account::current())?;
    let logins: Vec<_> = hops.iter().rev().map(|hop| format!("{}@{}:{}", hop.user, hop.host, hop.port)).collect();
    Ok(logins.join(" through "))
}

pub async fn connect_within(target: &SshTarget, unknown: UnknownKey, limit: Duration) -> Result<Connection, Failure> {
    let _turn = turns::take(target).await;
    let deadline = Deadline { started: Instant::now(), limit };
    let mut handles: Vec<Handle<HostCheck>> = Vec::new();
    for (hop, record) in deadline.bound(Stage::Settings, &target.host, plan(target.clone())).await? {
        let (check, name) = (HostCheck { record, unknown }, hop.to_string());
        let greeted = match handles.last() {
            None => {
                let addresses = deadline.bound(Stage::Dns, &hop.host, resolve(&hop)).await?;
                let greeted = async { greet(dial(&hop, addresses).await?, check).await };
                deadline.bound(Stage::Tcp, &name, greeted).await
            }
            Some(jump) => {
                let greeted = async { greet(forward(jump, &hop).await?, check).await };
                deadline.bound(Stage::Tcp, &name, greeted).await
            }
        };
        // A key that is no longer trusted must not go on vouching for the kept connection.
        let mut handle = greeted.inspect_err(|failure| {
            if failure.stage == Stage::HostKey {
                super::Link::to(target).disconnect();
            }
        })?;
        deadline.bound(Stage::Login, &name, login::log_in(&mut handle, &hop)).await?;
        handles.push(handle);
    }
    let handle = handles.pop().ok_or_else(|| Stage::Settings.failed("No host is named.", "Name one."))?;
    Ok(Connection { handle, _jumps: handles })
}

#[derive(Clone, Copy)]
struct Deadline {
    started: Instant,
    limit: Duration,
}

impl Deadline {
    async fn bound<T>(
        self,
        stage: Stage,
        host: &str,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout_at(self.started + self.limit, Box::pin(step)).await.unwrap_or_else(|_| {
            let (doing, next) = match stage {
                Stage::Settings => ("Reading the SSH settings of", "Check that ~/.ssh can be read."),
                Stage::Dns => ("Looking up", "Check this machine's DNS."),
                Stage::Tcp | Stage::HostKey => ("Connecting to", CHECK_THE_HOST),
                Stage::Login => ("Logging in to", "Check that ssh-agent isn't waiting for a confirmation."),
            };
            Err(stage.failed(format!("{doing} {host} took more than {} s.", self.limit.as_secs()), next))
        })
    }
}

async fn plan(target: SshTarget) -> Result<Vec<(Hop, Record)>, Failure> {
    let read = move || {
        let hops = route::route(&target, &Account::current())?;
        hops.into_iter().map(|hop| Record::of(&hop).map(|record| (hop, record))).collect()
    };
    let read = tokio::task::spawn_blocking(read).await;
    read.map_err(|error| Stage::Settings.failed(format!("Reading the SSH settings failed: {error}."), "Try again."))?
}

async fn resolve(hop: &Hop) -> Result<Vec<SocketAddr>, Failure> {
    let found = tokio::net::lookup_host((hop.host.as_str(), hop.port)).await;
    found.map(|addresses| addresses.take(16).collect()).map_err(|error| {
        Stage::Dns.failed(
            format!("The name {} has no address: {error}.", hop.host),
            "Check its spelling, its HostName in ~/.ssh/config, and any VPN that it needs.",
        )
    })
}

async fn dial(hop: &Hop, addresses: Vec<SocketAddr>) -> Result<TcpStream, Failure> {
    let mut attempts = FuturesUnordered::new();
    for (turn, address) in (0..).zip(addresses) {
        attempts.push(async move {
            sleep(HEAD_START * turn).await;
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        });
    }
    let mut cause = std::io::ErrorKind::AddrNotAvailable.into();
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => cause = error,
        }
    }
    Err(Stage::Tcp.failed(format!("Connecting to {hop} failed: {cause}."), CHECK_THE_HOST))
}

async fn forward(jump: &Handle<HostCheck>, hop: &Hop) -> Result<russh::ChannelStream<client::Msg>, Failure> {
    let opened = jump.channel_open_direct_tcpip(hop.host.clone(), hop.port.into(), "127.0.0.1", 0).await;
    opened.map(russh::Channel::into_stream).map_err(|error| {
        Stage::Tcp.failed(
            format!("The jump host couldn't connect to {hop}: {error}."),
            "Check that it can reach that host, and that it allows TCP forwarding.",
        )
    })
}

async fn greet(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    check: HostCheck,
) -> Result<Handle<HostCheck>, Failure> {
    let algorithms = check.record.algorithms();
    let preferred = Preferred {
        cipher: vec![cipher::AES_128_GCM, cipher::AES_256_GCM, cipher::CHACHA20_POLY1305].into(),
        host_key_certificates: if check.record.has_authority() { algorithms.clone() } else { Vec::new() }.into(),
        key: algorithms.into(),
        ..Preferred::DEFAULT
    };
    let config = client::Config {
        preferred,
        nodelay: true,
        keepalive_interval: Some(Duration::from_secs(15)),
        keepalive_max: 3,
        window_size: 16 << 20,
        ..client::Config::default()
    };
    client::connect_stream(Arc::new(config), stream, check).await
}
