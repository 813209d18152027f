//! Starting a program, and what comes of it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use superagent_core::{Call, Code, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use crate::sandbox::{Network, Report, Service};
use crate::ssh::{Relay, Tunnel};

const STDERR_BYTES: u64 = 64 << 10;
/// A process that is stuck in the kernel can't be killed, and must not hold a call up.
const END_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The program, which is looked for on PATH, and its arguments.
    pub argv: Vec<String>,
    /// Added to a clean environment. Never a client's text: the sandbox's own programs inherit it.
    pub environment: Vec<(String, String)>,
    /// It may write to the project.
    pub writes: bool,
    /// It may write to the project and its `.git`. Only for Git itself, running nothing that a repository names.
    pub writes_git: bool,
    /// The project's secret, blocked and *ask* paths are left as they are. Only for Git itself, which
    /// would otherwise take them for changed. The caller then keeps them out of what it shows and writes.
    pub sees_all: bool,
    /// It gets a proxy to public addresses, or on an SSH host that host's network.
    pub network: bool,
    /// Folders of the gateway's own that it may read and write, under the same paths.
    pub shared: Vec<PathBuf>,
    /// Paths of this machine that it may read besides the usual ones, such as where a program is installed.
    pub readable: Vec<PathBuf>,
    /// Standard error goes with standard output, in the order written.
    pub merges_output: bool,
}

impl Launch {
    /// Git with more than a command's rights must find nothing that a command could have left for it.
    pub(crate) fn is_privileged(&self) -> bool {
        self.writes_git || self.sees_all
    }
}

pub struct Finished {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Standard output passed the limit, and the program was stopped there.
    pub cut: bool,
}

pub struct Process {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    /// Empty with [`Launch::merges_output`].
    pub stderr: pipe::Receiver,
    pub tree: Tree,
    /// Where its servers listen, unless that is the owner's own loopback.
    pub network: Option<Loopback>,
}

#[derive(Clone)]
pub enum Loopback {
    Local(Arc<Network>),
    Remote(Tunnel),
}

impl Loopback {
    /// Forwards a port that the system picks, on the owner's loopback, to `port` in this one.
    pub async fn expose(&self, port: u16) -> std::io::Result<(u16, Service)> {
        match self {
            Self::Local(network) => network.expose(port).await,
            Self::Remote(tunnel) => tunnel.expose(port).await,
        }
    }
}

/// A program and all that it started. Dropping it ends them.
pub struct Tree(Keeper);

enum Keeper {
    Local(Box<Helper>),
    Remote(Relay),
}

struct Helper {
    process: Child,
    reports: Lines<BufReader<OwnedReadHalf>>,
    lifeline: Option<OwnedWriteHalf>,
    _kept_for_it: Box<dyn Send + Sync>,
}

impl Tree {
    pub(crate) fn new(helper: Child, socket: UnixStream, kept: impl Send + Sync + 'static) -> Self {
        let (reports, lifeline) = socket.into_split();
        Self(Keeper::Local(Box::new(Helper {
            process: helper,
            reports: BufReader::new(reports).lines(),
            lifeline: Some(lifeline),
            _kept_for_it: Box::new(kept),
        })))
    }

    pub(crate) fn remote(relay: Relay) -> Self {
        Self(Keeper::Remote(relay))
    }

    pub(crate) async fn report(&mut self) -> Option<Report> {
        match &mut self.0 {
            Keeper::Local(helper) => serde_json::from_str(&helper.reports.next_line().await.ok()??).ok(),
            Keeper::Remote(relay) => relay.next_exit().await.map(Report::Exited),
        }
    }

    /// The exit code when the first process ends, and `None` when all have. Safe to cancel.
    pub async fn next_exit(&mut self) -> Option<i32> {
        if let Report::Exited(code) = self.report().await? { Some(code) } else { None }
    }

    /// Whether its host fell out of reach before the first process was seen to end.
    pub fn is_lost(&self) -> bool {
        matches!(&self.0, Keeper::Remote(relay) if relay.is_lost())
    }

    pub async fn end(&mut self) {
        match &mut self.0 {
            Keeper::Local(helper) => {
                helper.lifeline = None;
                let _ = tokio::time::timeout(END_TIME, helper.process.wait()).await;
            }
            Keeper::Remote(relay) => drop(tokio::time::timeout(END_TIME, relay.end()).await),
        }
    }
}

impl Process {
    /// Feeds it `input`, and waits for its end, within the call's time. What it leaves running is ended.
    pub async fn finish(self, call: &Call, input: Vec<u8>, max_bytes: usize) -> Result<Finished> {
        self.finish_by(call.patience().deadline, &call.patience().cancelled, input, max_bytes).await
    }

    pub(crate) async fn finish_by(
        self,
        deadline: Instant,
        cancelled: &CancellationToken,
        input: Vec<u8>,
        max_bytes: usize,
    ) -> Result<Finished> {
        let Self { mut stdin, stdout, stderr: mut errors, mut tree, network: _network } = self;
        let (mut output, mut stderr, full) = (Vec::new(), Vec::new(), CancellationToken::new());
        let feed = async move { stdin.write_all(&input).await };
        let read_output = async {
            let mut stdout = stdout.take(max_bytes as u64 + 1);
            let _ = stdout.read_to_end(&mut output).await;
            if output.len() > max_bytes {
                full.cancel();
            }
        };
        let read_errors = async {
            let _ = (&mut errors).take(STDERR_BYTES).read_to_end(&mut stderr).await;
            tokio::io::copy(&mut errors, &mut tokio::io::sink()).await
        };
        let wait = async {
            let code = full.run_until_cancelled(tree.next_exit()).await.flatten();
            tree.end().await;
            code
        };
        let all = async { tokio::join!(wait, feed, read_output, read_errors).0 };
        let ended = cancelled.run_until_cancelled(tokio::time::timeout_at(deadline.into(), all)).await;
        tree.end().await;
        let code = ended.ok_or_else(|| Code::Cancelled.because("The call was cancelled."))?;
        let code = code.map_err(|_| Code::Timeout.because("It took longer than a call may, and was stopped."))?;
        if tree.is_lost() {
            return Err(Code::OutcomeUnknown.because(
                "The connection to the host dropped while a program ran there, and it was not run again. Check what it did.",
            ));
        }
        let cut = output.len() > max_bytes;
        output.truncate(max_bytes);
        Ok(Finished { code: code.unwrap_or(-1), stdout: output, stderr, cut })
    }
}
