//! The process in a session's pane.

use std::time::{Duration, Instant};

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use superagent_core::gate::Patience;
use superagent_core::{Result, ToolError, limits};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::LONGEST_LIMIT;
use super::tmux::Tmux;
use crate::outcome::Outcome;
use crate::runs::{Ending, Run, Status};
use crate::{Delegates, invalid};

/// Typed input that a program has not read. Beyond this it is dropped, or tmux would keep it without end.
const WAITING_CHUNKS: usize = 256;
const CHUNK_BYTES: usize = 4096;
/// For tmux to draw the last output.
const DRAWING_TIME: Duration = Duration::from_millis(100);

impl Delegates {
    /// Passes the gate as the session's connection, and then attends its program until that ends.
    pub async fn keep_terminal(&self, id: &str, stopping: &CancellationToken) -> Result<()> {
        let run = self.runs.get(id).await?;
        let _held = run.hold()?;
        if !matches!(run.status, Status::Starting | Status::Cancelling) {
            return Err(invalid("That session has been started already."));
        }
        let kept = self.keep(&run, stopping).await;
        tokio::time::sleep(DRAWING_TIME).await;
        if let Ok(screen) = Tmux::of(&run).screen().await {
            let _ = std::fs::write(run.folder.join("screen"), screen);
        }
        let conclude = move |run: &mut Run| {
            let (ending, outcome) = match kept {
                Ok(ended) => ended,
                Err(error) => {
                    run.end(Status::Failed, Some(error.message));
                    return Ok(());
                }
            };
            let status = match ending {
                Ending::Exited(_) if outcome.provider_error.is_some() => Status::Failed,
                Ending::Exited(_) => Status::Exited,
                Ending::Asked | Ending::Revoked => Status::Stopped,
                Ending::Timeout | Ending::Idle => Status::TimedOut,
                Ending::Closing | Ending::Lost => Status::Orphaned,
            };
            (run.exit_code, run.outcome) = (ending.exit_code(), outcome);
            run.end(status, ending.reason());
            Ok(())
        };
        self.runs.change(id, conclude).await.map(drop)
    }

    async fn keep(&self, run: &Run, stopping: &CancellationToken) -> Result<(Ending, Outcome)> {
        let (standing, order) = (self.surroundings.standing(&run.connection).await?, &run.order);
        let patience = Patience { deadline: Instant::now() + limits::CALL_TIME, cancelled: stopping.clone() };
        let call = run.clear(&standing, (order.capabilities(), order.needs()), run.is_approved, patience)?;
        if order.interactive {
            // Echo, line editing and Ctrl-C belong to the terminal inside.
            let mut modes = tcgetattr(std::io::stdin()).map_err(ToolError::internal)?;
            modes.make_raw();
            tcsetattr(std::io::stdin(), OptionalActions::Now, &modes).map_err(ToolError::internal)?;
        }
        let started = self.launch(run, &call).await?;
        let mark = |run: &mut Run| {
            if run.status == Status::Starting {
                run.status = Status::Running;
            }
            Ok(())
        };
        self.runs.change(&run.id, mark).await?;
        let keyboard = async |stdin| {
            if order.interactive {
                pass_keys(stdin).await;
            }
        };
        let limits = (order.time_limit(LONGEST_LIMIT), stopping);
        self.attend(run, started, limits, keyboard, tokio::io::stdout()).await
    }
}

async fn pass_keys(mut program: pipe::Sender) {
    let (typed, mut waiting) = mpsc::channel::<Vec<u8>>(WAITING_CHUNKS);
    let listen = async move {
        let (mut keys, mut chunk) = (tokio::io::stdin(), [0; CHUNK_BYTES]);
        while let Ok(length @ 1..) = keys.read(&mut chunk).await {
            let _ = typed.try_send(chunk[..length].to_vec());
        }
    };
    let pass_on = async {
        while let Some(chunk) = waiting.recv().await {
            let _ = program.write_all(&chunk).await;
        }
    };
    tokio::join!(listen, pass_on);
}
