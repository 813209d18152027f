//! Strangers' documents are parsed in a process of their own, since only a process can be held to a
//! time, a stack and a memory limit.

use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, setrlimit};
use strum::{Display, EnumString};
use superagent_core::{Call, Code, Result, ToolError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) const MAX_BYTES: usize = 32 << 20;
const MEMORY_BYTES: u64 = 512 << 20;
const TIME: Duration = Duration::from_secs(20);
const ANSWER_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Role {
    InternalPdfReader,
    InternalHtmlReader,
}

/// Only so many documents are in memory at once.
pub(crate) async fn turn(call: &Call) -> Result<SemaphorePermit<'static>> {
    static READERS: Semaphore = Semaphore::const_new(2);
    let waited = tokio::time::timeout_at(call.patience().deadline.into(), READERS.acquire()).await;
    waited
        .ok()
        .and_then(Result::ok)
        .ok_or_else(|| Code::ServerBusy.because("Other documents are being read. Try again."))
}

/// The reader's answer, which is empty if it died, or `None` if it took too long.
pub(crate) async fn ask(role: Role, argument: &str, bytes: &[u8], call: &Call) -> Result<Option<Vec<u8>>> {
    let deadline = call.patience().deadline.min(Instant::now() + TIME);
    let asked = tokio::time::timeout_at(deadline.into(), ask_reader(role, argument, bytes));
    match call.patience().cancelled.run_until_cancelled(asked).await {
        None => Err(Code::Cancelled.because("The call was cancelled.")),
        Some(answer) => answer.ok().transpose().map_err(ToolError::internal),
    }
}

async fn ask_reader(role: Role, argument: &str, bytes: &[u8]) -> io::Result<Vec<u8>> {
    // On Linux this still works after an upgrade has replaced the binary.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut reader = tokio::process::Command::new(program)
        .args([&role.to_string(), argument])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut input) = reader.stdin.take() {
        // A reader that died gives no answer, which says enough.
        let _ = input.write_all(bytes).await;
    }
    let mut answer = Vec::new();
    if let Some(output) = reader.stdout.take() {
        output.take(ANSWER_BYTES).read_to_end(&mut answer).await?;
    }
    Ok(answer)
}

/// Does the work of a process that was started to read a document. The binary calls it before anything else.
pub fn run_if_document_reader() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let role = arguments.next()?.to_str()?.parse().ok()?;
    let answered = answer(role, &arguments.next()?.to_string_lossy());
    Some(if answered.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn answer(role: Role, argument: &str) -> io::Result<()> {
    // The limit on processor time holds even if the gateway dies. Setting one fails where a lower one is in force.
    for (resource, limit) in [(Resource::Data, MEMORY_BYTES), (Resource::Cpu, TIME.as_secs()), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    let answer = match role {
        Role::InternalPdfReader => crate::files::pdf::answer(&bytes, argument)?,
        Role::InternalHtmlReader => crate::html::answer(&bytes)?,
    };
    let mut output = io::stdout();
    output.write_all(&answer).and_then(|()| output.flush())
}
