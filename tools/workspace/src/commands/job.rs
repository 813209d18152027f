//! One command, from its start until the last process of its tree has ended.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use superagent_host::sandbox::Service;
use superagent_host::{Loopback, Tree};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::account;
use super::log::Log;
use crate::Lease;
use crate::undo::Snapshot;

/// How long the sandbox's own processes get to follow a command out, before they count as left behind.
const SETTLE_TIME: Duration = Duration::from_millis(300);
/// For the owner, who may be watching from another process.
const SAVE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Order {
    pub lease: Lease,
    pub folder: PathBuf,
    pub command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Timeout,
    Asked,
    Revoked,
    /// Its host fell out of reach.
    Lost,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub exit_code: Option<i32>,
    pub stopped: Option<Stop>,
    /// No process of it is left.
    pub ended: bool,
    /// A reply has said that it goes on.
    pub handed_off: bool,
}

impl Progress {
    pub fn has_outcome(&self) -> bool {
        self.exit_code.is_some() || self.ended
    }
}

pub(super) struct Job {
    pub id: String,
    pub order: Order,
    pub started: Instant,
    /// The id that its changes will have, if it makes any.
    pub checkpoint: Option<String>,
    /// Where its account is saved.
    pub accounts: PathBuf,
    pub log: Mutex<Log>,
    pub progress: watch::Sender<Progress>,
    pub input: tokio::sync::Mutex<Option<pipe::Sender>>,
    pub has_loopback: bool,
    pub network: Mutex<Option<Loopback>>,
    /// By the port inside: the port outside, and what forwards it.
    pub exposed: Mutex<BTreeMap<u16, (u16, Service)>>,
    pub stop: CancellationToken,
}

impl Job {
    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    pub fn stop(&self, why: Stop) {
        self.progress.send_modify(|progress| progress.stopped = progress.stopped.or((!progress.ended).then_some(why)));
        self.stop.cancel();
    }

    /// `reached` is asked again whenever there is output or a change of state.
    pub async fn until(&self, reached: impl Fn(&Progress) -> bool) {
        let mut progress = self.progress.subscribe();
        while !reached(&{ *progress.borrow_and_update() }) && progress.changed().await.is_ok() {}
    }

    pub async fn follow(
        self: Arc<Self>,
        mut tree: Tree,
        mut output: pipe::Receiver,
        snapshot: Option<Snapshot>,
        limit: Duration,
    ) {
        let mut chunk = vec![0; 64 << 10];
        let (mut exit_code, mut settle_by) = (None, None);
        let deadline = tokio::time::Instant::now() + limit;
        let mut attended = snapshot.as_ref();
        let mut saving = tokio::time::interval_at(tokio::time::Instant::now() + SAVE_EVERY, SAVE_EVERY);
        let mut saved_bytes = None;
        loop {
            tokio::select! {
                _ = saving.tick() => {
                    let bytes = Some(self.log.lock().total());
                    if std::mem::replace(&mut saved_bytes, bytes) != bytes {
                        account::save(&self, self.progress());
                    }
                }
                Ok(length @ 1..) = output.read(&mut chunk) => self.record(&chunk[..length]),
                exit = tree.next_exit() => match exit {
                    Some(code) => (exit_code, settle_by) = (Some(code), Some(tokio::time::Instant::now() + SETTLE_TIME)),
                    None => break,
                },
                () = tokio::time::sleep_until(settle_by.unwrap_or(deadline)) => match settle_by.take() {
                    Some(_) => self.progress.send_modify(|progress| progress.exit_code = exit_code),
                    None => self.stop(Stop::Timeout),
                },
                () = self.until(|progress| progress.handed_off), if attended.is_some() => {
                    attended.take().into_iter().for_each(Snapshot::outlive_call);
                }
                () = self.stop.cancelled() => break,
            }
        }
        if tree.is_lost() {
            self.stop(Stop::Lost);
        }
        // A remote tree is seen to end only once the output before that has been taken.
        let mut ending = std::pin::pin!(tree.end());
        loop {
            tokio::select! {
                Ok(length @ 1..) = output.read(&mut chunk) => self.record(&chunk[..length]),
                () = &mut ending => break,
            }
        }
        // A pipe holds a bounded amount, and no writer should be left.
        let rest = async {
            while let Ok(length @ 1..) = output.read(&mut chunk).await {
                self.record(&chunk[..length]);
            }
        };
        let _ = tokio::time::timeout(SETTLE_TIME, rest).await;
        if let Some(snapshot) = snapshot {
            if self.progress().handed_off {
                snapshot.outlive_call();
            }
            snapshot.finish().await;
        }
        *self.input.lock().await = None;
        *self.network.lock() = None;
        self.exposed.lock().clear();
        account::save(&self, Progress { exit_code, ended: true, ..self.progress() });
        self.progress.send_modify(|progress| (progress.exit_code, progress.ended) = (exit_code, true));
    }

    fn record(&self, bytes: &[u8]) {
        if let Err(error) = self.log.lock().append(bytes) {
            tracing::warn!("output of {} was lost: {error}", self.id);
        }
        self.progress.send_modify(|_| {});
    }
}
