//! Reaching a remote that is a path on an SSH host, over the project's own connection.
//!
//! The mirror's Git talks to a socket, and the other end of that is `upload-pack` or `receive-pack` on the host.

use std::os::fd::OwnedFd;
use std::process::Command;

use superagent_core::{Code, Result, ToolError};
use superagent_host::Finished;
use superagent_host::ssh::{Piece, Remote, Script, Session, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::outside;

/// What the mirror's Git is given in place of the path.
pub(super) const URL: &str = "fd::3";
const HAND_OVER: &str = r#"exec git "$@" 3<&0 </dev/null"#;
const STDERR_BYTES: usize = 8 << 10;

pub(super) struct Relay {
    session: Session,
    socket: UnixStream,
}

/// Git, for [`Relay::start`].
pub(super) fn git() -> Command {
    let mut command = outside::prepared("/bin/sh");
    command.args(["-c", HAND_OVER, "git"]).env("GIT_ALLOW_PROTOCOL", "fd");
    command
}

impl Relay {
    /// Starts `service` for the repository at `path`, and makes `git` its client.
    pub async fn start(remote: &Remote, service: &str, path: &str, git: &mut Command) -> Result<Self> {
        let mut session = remote.link.session(&remote.patience).await?;
        let script = Script::new("cd /; m ready; LC_ALL=C exec git").word(service).word(path);
        let ready = async {
            session.input.run_last(&script).await?;
            while let Some(piece) = session.output.next().await? {
                if matches!(piece, (Stream::Out, Piece::Mark(_))) {
                    return Ok(());
                }
            }
            Err(Code::CommandFailed.because("The SSH host's shell ended before Git started. Call again."))
        };
        let ready = tokio::time::timeout_at(remote.patience.deadline.into(), ready).await;
        ready.map_err(|_| Code::Timeout.because("The SSH host did not start Git in time. Call again."))??;
        let (socket, theirs) = UnixStream::pair().map_err(ToolError::internal)?;
        let theirs = theirs.into_std().and_then(|theirs| theirs.set_nonblocking(false).map(|()| theirs));
        git.stdin(OwnedFd::from(theirs.map_err(ToolError::internal)?));
        Ok(Self { session, socket })
    }

    /// Passes bytes both ways until `client`, which runs that Git, has ended.
    pub async fn serve(self, client: impl Future<Output = Result<Finished>>) -> Result<Finished> {
        let Self { session: Session { input, mut output }, socket } = self;
        let (mut from_git, mut to_git) = socket.into_split();
        let (mut said, mut is_lost) = (Vec::new(), false);
        let send = async {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from_git.read(&mut buffer).await {
                if input.write(buffer[..length].to_vec()).await.is_err() {
                    break;
                }
            }
            let _ = input.end().await;
        };
        let receive = async {
            loop {
                match output.next().await {
                    // Even once Git has gone, since a channel that is not read stalls its connection.
                    Ok(Some((Stream::Out, Piece::Data(bytes)))) => drop(to_git.write_all(&bytes).await),
                    Ok(Some((Stream::Err, Piece::Data(bytes)))) if said.len() < STDERR_BYTES => said.extend(&bytes[..]),
                    Ok(Some(_)) => {}
                    ended => break is_lost = ended.is_err(),
                }
            }
            drop(to_git);
        };
        let both = async {
            tokio::join!(send, receive);
            std::future::pending().await
        };
        let mut finished = tokio::select! { finished = client => finished, never = both => never }?;
        if is_lost && finished.code != 0 {
            return Err(Code::OutcomeUnknown
                .because("The connection to the SSH host dropped while Git ran. Fetch to see where things stand."));
        }
        finished.stderr.splice(..0, said);
        Ok(finished)
    }
}
