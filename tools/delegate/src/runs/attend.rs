//! Following a program until the last process of its tree has ended.

use std::time::Duration;

use superagent_core::Result;
use superagent_host::Process;
use superagent_workspace::Lease;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::log::{self, Writer};
use super::{Run, Started, Status};
use crate::Delegates;
use crate::outcome::{Outcome, Reader};

const REVIEW_EVERY: Duration = Duration::from_millis(100);
/// For what is still in the pipes once the tree has ended.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Asked,
    Timeout,
    Idle,
    Revoked,
    /// The process that attends it is stopping.
    Closing,
    /// Its host, or its sandbox's helper, fell out of reach.
    Lost,
}

impl Ending {
    pub fn reason(self) -> Option<String> {
        let reason = match self {
            Self::Exited(_) | Self::Asked => return None,
            Self::Timeout => "It reached its time limit.",
            Self::Idle => "It was idle for its idle timeout.",
            Self::Revoked => "The owner took back what it ran under.",
            Self::Closing => "Its gateway was stopped. It may have changed files, and is not run again.",
            Self::Lost => "The connection to it dropped. It may have changed files, and is not run again.",
        };
        Some(reason.to_owned())
    }

    pub fn exit_code(self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(code) } else { None }
    }
}

impl Delegates {
    /// Logs the output and copies it to `mirror`. `keyboard` gets standard input, after the program's own.
    pub(crate) async fn attend<Typing: Future<Output = ()>>(
        &self,
        run: &Run,
        Started { process, lease, snapshot, format, input }: Started,
        (limit, closing): (Duration, &CancellationToken),
        keyboard: impl FnOnce(pipe::Sender) -> Typing,
        mirror: impl AsyncWrite + Unpin,
    ) -> Result<(Ending, Outcome)> {
        let Process { mut stdin, stdout, stderr, mut tree, network: _network } = process;
        let (sinks, mut reader) = (Mutex::new((Writer::open(run.log())?, mirror)), Reader::new(format));
        let ending = {
            let output = async {
                tokio::join!(record(stdout, &sinks, |bytes| reader.feed(bytes)), record(stderr, &sinks, |_| ()));
            };
            let feed = async {
                let _ = stdin.write_all(&input).await;
                keyboard(stdin).await;
                std::future::pending().await
            };
            let over = CancellationToken::new();
            let life = async {
                let ending = tokio::select! {
                    code = tree.next_exit() => code.map_or(Ending::Lost, Ending::Exited),
                    ending = self.review(run, &lease) => ending,
                    () = sleep(limit) => Ending::Timeout,
                    () = closing.cancelled() => Ending::Closing,
                    () = feed => Ending::Lost,
                };
                // What the program left running goes with it.
                tree.end().await;
                over.cancel();
                ending
            };
            let patience = async {
                over.cancelled().await;
                sleep(DRAIN_TIME).await;
            };
            let drained = async {
                tokio::select! { () = output => {}, () = patience => {} }
            };
            tokio::join!(life, drained).0
        };
        let _ = timeout(DRAIN_TIME, sinks.into_inner().1.flush()).await;
        if let Some(snapshot) = snapshot {
            snapshot.finish().await;
        }
        Ok((ending, reader.finish()))
    }

    /// Ends when the run may not go on. A record or a grant that can't be read counts as that.
    async fn review(&self, run: &Run, lease: &Lease) -> Ending {
        loop {
            sleep(REVIEW_EVERY).await;
            if !self.surroundings.standing(&run.connection).await.is_ok_and(|standing| lease.holds(&standing)) {
                return Ending::Revoked;
            }
            let Ok(run) = self.runs.get(&run.id).await else { return Ending::Lost };
            if run.status == Status::Cancelling {
                return Ending::Asked;
            }
            if run.idle_timeout_ms.is_some_and(|ms| log::quiet_time(&run.log()) > Duration::from_millis(ms)) {
                return Ending::Idle;
            }
        }
    }
}

async fn record(
    mut source: pipe::Receiver,
    sinks: &Mutex<(Writer, impl AsyncWrite + Unpin)>,
    mut see: impl FnMut(&[u8]),
) {
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = source.read(&mut chunk).await {
        let (log, mirror) = &mut *sinks.lock().await;
        see(&chunk[..length]);
        // The screen first, so that it shows whatever the log has.
        let _ = mirror.write_all(&chunk[..length]).await;
        let _ = mirror.flush().await;
        if let Err(error) = log.append(&chunk[..length]) {
            tracing::warn!("output was lost: {error}");
        }
    }
}
