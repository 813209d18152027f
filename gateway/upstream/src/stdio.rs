//! One message a line, to and from a process.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use superagent_core::Result;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::MESSAGE_BYTES;
use crate::link::{Link, Wire};
use crate::pace::Pace;
use crate::process::{Process, keep_log};
use crate::slot::Home;

/// What may wait for a server that is slow to read.
const BACKLOG: (usize, usize) = (1024, 4 * MESSAGE_BYTES);
/// For a process's exit and the end of its output to catch up with each other.
const SETTLE_TIME: Duration = Duration::from_millis(500);
const LAST_WORDS_BYTES: usize = 500;

type Line = (Vec<u8>, OwnedSemaphorePermit);

pub struct Pipe {
    pub pid: Option<u32>,
    lines: mpsc::Sender<Line>,
    room: Arc<Semaphore>,
    stderr: Arc<Mutex<Vec<u8>>>,
}

impl Pipe {
    /// False if there is no room for it.
    pub fn write(&self, message: &Value) -> bool {
        let line = format!("{message}\n").into_bytes();
        let room = Arc::clone(&self.room).try_acquire_many_owned(line.len().try_into().unwrap_or(u32::MAX));
        room.is_ok_and(|room| self.lines.try_send((line, room)).is_ok())
    }
}

pub fn start(
    home: &Arc<Home>,
    program: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
    cwd: Option<&Path>,
) -> Result<Arc<Link>> {
    let mut process = Process::start(program, args, env, cwd).map_err(|error| {
        home.unavailable(&format!("can't be started: `{program}`: {error}. Check its command and its folder."))
    })?;
    let child = &mut process.child;
    let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(superagent_core::ToolError::internal("an upstream has no pipes"));
    };
    let ((lines, backlog), tail) = (mpsc::channel(BACKLOG.0), Arc::<Mutex<Vec<u8>>>::default());
    let pipe = Pipe { pid: child.id(), lines, room: Arc::new(Semaphore::new(BACKLOG.1)), stderr: Arc::clone(&tail) };
    let link = Link::new(home, Wire::Stdio(pipe));

    let path = home.shared.logs.join(format!("{}.log", home.upstream.name.replace('/', "_")));
    let transport = home.upstream.transport.clone();
    let mut log = AbortOnDropHandle::new(tokio::spawn(async move { keep_log(stderr, path, &transport, &tail).await }));
    let writer = AbortOnDropHandle::new(tokio::spawn(write(stdin, backlog)));
    let mut reader = AbortOnDropHandle::new(tokio::spawn(read(Arc::clone(&link), stdout)));
    let watched = Arc::clone(&link);
    home.tasks.spawn(async move {
        let status = tokio::select! {
            () = watched.closed.cancelled() => None,
            _ = &mut reader => timeout(SETTLE_TIME, process.child.wait()).await.ok(),
            status = process.child.wait() => (Some(status), timeout(SETTLE_TIME, &mut reader).await).0,
        };
        if let (false, Wire::Stdio(pipe)) = (watched.closed.is_cancelled(), &watched.wire) {
            let _ = timeout(SETTLE_TIME, &mut log).await;
            let how = status.and_then(Result::ok).map_or("closed its output".into(), |it| format!("ended ({it})"));
            watched.close(Some(format!("{how}.{}", watched.note_last_words(pipe))));
        }
        watched.close(None);
        drop(writer);
        process.end().await;
    });
    Ok(link)
}

async fn write(mut stdin: ChildStdin, mut backlog: mpsc::Receiver<Line>) {
    while let Some((line, _room)) = backlog.recv().await {
        // A server that has gone is noticed by its output, which may say why.
        let _ = stdin.write_all(&line).await;
    }
}

async fn read(link: Arc<Link>, stdout: ChildStdout) {
    let (mut stdout, mut pace) = (BufReader::with_capacity(64 << 10, stdout), Pace::default());
    loop {
        let mut line = Vec::new();
        let Ok(1..) = (&mut stdout).take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await else { return };
        if line.len() > MESSAGE_BYTES {
            // Whose reply it was can't be known, and that call must not wait for ever.
            return link.close(Some(format!("sent a message of over {} MiB, and was stopped.", MESSAGE_BYTES >> 20)));
        }
        if !link.receive(&line, None) {
            pace.spend(line.len()).await;
        }
    }
}

impl Link {
    /// Keeps the end of its standard error for the owner. Gives a sentence that says so, or nothing.
    pub fn note_last_words(&self, pipe: &Pipe) -> String {
        let tail = self.home.upstream.transport.redact(String::from_utf8_lossy(&pipe.stderr.lock()).trim());
        let last = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(LAST_WORDS_BYTES))..];
        self.home.stats.lock().last_words = (!last.is_empty()).then(|| self.quoted(last));
        if last.is_empty() {
            return String::new();
        }
        format!(" The owner can see its last words with `superagent mcp stats {}`.", self.home.upstream.name)
    }
}
