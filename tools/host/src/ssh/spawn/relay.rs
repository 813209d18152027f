//! Joining a remote program's session to local pipes, so that it is handled like a local one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use superagent_core::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::loopback::Member;
use crate::ssh::{Input, Output, Piece, Session, Stream};
use crate::{Loopback, Process, Tree};

/// For the channel to close after the kill. Some servers pass no signal on: closing it then ends the tree.
const KILL_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    exit_code: Option<i32>,
    is_lost: bool,
}

/// Dropping it ends the program's tree.
pub(crate) struct Relay {
    /// Closes when the session has.
    state: watch::Receiver<State>,
    has_told_exit: bool,
    stop: CancellationToken,
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

impl Relay {
    pub async fn next_exit(&mut self) -> Option<i32> {
        let is_news = |state: &State| state.exit_code.is_some() && !self.has_told_exit;
        let code = self.state.wait_for(is_news).await.ok()?.exit_code;
        self.has_told_exit = true;
        code
    }

    pub async fn end(&mut self) {
        self.stop.cancel();
        while self.state.changed().await.is_ok() {}
    }

    pub fn is_lost(&self) -> bool {
        self.state.borrow().is_lost
    }
}

/// Tells the waiting program to go.
pub(super) fn start(session: Session, member: Option<Arc<Member>>, network: Option<Loopback>) -> io::Result<Process> {
    let ((stdin, fed), (out, stdout), (errors, stderr)) = (pipe::pipe()?, pipe::pipe()?, pipe::pipe()?);
    let ((report, state), stop) = (watch::channel(State::default()), CancellationToken::new());
    let relay = Relay { state, has_told_exit: false, stop: stop.clone() };
    tokio::spawn(async move {
        let (Session { input, mut output }, _member) = (session, member);
        let mut drain = std::pin::pin!(drain(&mut output, out, errors, &report));
        tokio::select! {
            biased;
            () = stop.cancelled() => {
                let _ = tokio::time::timeout(KILL_TIME, async { tokio::join!(input.kill(), drain) }).await;
            }
            () = &mut drain => report.send_modify(|state| state.is_lost = state.exit_code.is_none()),
            () = async { let _ = feed(&input, fed).await; std::future::pending().await } => {}
        }
    });
    Ok(Process { stdin, stdout, stderr, tree: Tree::remote(relay), network })
}

async fn feed(input: &Input, mut from: pipe::Receiver) -> Result<()> {
    input.write("go\n").await?;
    let mut chunk = vec![0; 32 << 10];
    while let Ok(length @ 1..) = from.read(&mut chunk).await {
        input.write(chunk[..length].to_vec()).await?;
    }
    let _ = input.end().await;
    Ok(())
}

/// What nobody reads any more is dropped, since an unread channel stalls its whole connection.
async fn drain(output: &mut Output, mut out: pipe::Sender, mut errors: pipe::Sender, report: &watch::Sender<State>) {
    while let Ok(Some(piece)) = output.next().await {
        match piece {
            (Stream::Out, Piece::Data(data)) => drop(out.write_all(&data).await),
            (Stream::Err, Piece::Data(data)) => drop(errors.write_all(&data).await),
            (_, Piece::Mark(mark)) => {
                if let Some(code) = mark.strip_prefix("exit ").and_then(|code| code.parse().ok()) {
                    report.send_modify(|state| state.exit_code = state.exit_code.or(Some(code)));
                }
            }
        }
    }
}
