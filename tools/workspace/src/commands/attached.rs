//! The owner's command in the foreground. Its streams bypass the log, which merges them and drops what is read late.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Call, Capabilities, Capability, Effect, Output, Result, Spec, Tool, limits};
use superagent_host::{Launch, Process, io_error};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use super::Start;
use crate::Workspaces;
use crate::undo::Snapshot;

/// How long the command's other processes get to follow it out.
const SETTLE_TIME: Duration = Duration::from_millis(300);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Attached {
    command: String,
    #[serde(default)]
    network: bool,
    /// A Unix socket that gets four connections: control, input, output and errors. The end of the
    /// caller's side of control stops the command. The gateway's side carries the exit code.
    socket: PathBuf,
}

impl Attached {
    fn start(&self) -> Start<'_> {
        Start {
            command: &self.command,
            network: self.network,
            write: true,
            timeout_ms: None,
            usual_limit: Duration::MAX,
            takes_input: true,
        }
    }

    async fn connect(&self) -> Result<UnixStream> {
        UnixStream::connect(&self.socket).await.map_err(|error| io_error(&self.socket, &error))
    }
}

impl Tool for Attached {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_exec",
        "Run a command in the project's sandbox, with its standard streams on a socket of the caller's.",
    )
    .needs(Capability::Execute)
    .example(r#"{"command":"ls -l","socket":"/tmp/streams"}"#);

    fn capabilities(&self) -> Capabilities {
        self.start().capabilities()
    }

    fn subject(&self) -> String {
        self.start().subject()
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let order = self.start().order(workspaces, call).await?;
        let streams = [self.connect().await?, self.connect().await?, self.connect().await?, self.connect().await?];
        let seat = workspaces.commands.reserve(&order.lease.connection)?;
        let snapshot = workspaces.history.snapshot(call, &self.subject()).await?;
        let argv = ["bash", "-c", "--", &self.command].map(Into::into).into();
        let launch = Launch { argv, writes: true, network: self.network, ..Launch::default() };
        let process = superagent_host::open(call)?.spawn(&workspaces.sandbox, launch).await?;
        tokio::spawn(async move { (attend(process, streams, snapshot).await, seat) });
        Ok(json!({ "projectId": order.lease.project.id }).into())
    }
}

async fn attend(process: Process, [mut control, input, output, errors]: [UnixStream; 4], snapshot: Option<Snapshot>) {
    let Process { stdin, stdout, stderr, mut tree, network: _network, .. } = process;
    let (_feeding, output, errors) = (Pump::new(input, stdin), Pump::new(stdout, output), Pump::new(stderr, errors));
    let run = async {
        // Owned here, so that a stop closes the pipes: an unread SSH channel would stall the kill.
        let (output, errors) = (output, errors);
        let code = tree.next_exit().await?;
        // Over SSH the exit code can overtake output that a slow reader holds up.
        while tokio::time::timeout(SETTLE_TIME, tree.next_exit()).await.is_err()
            && (output.is_held_up() || errors.is_held_up())
        {}
        tree.end().await;
        let _ = tokio::join!(output.task, errors.task);
        Some(code)
    };
    // The longer it runs, the likelier that some of the changes are another's.
    let grow_old = async {
        tokio::time::sleep(limits::CALL_TIME).await;
        snapshot.iter().for_each(Snapshot::outlive_call);
        std::future::pending().await
    };
    let code = tokio::select! {
        code = run => code,
        _ = control.read_u8() => None,
        never = grow_old => never,
    };
    tree.end().await;
    if let Some(snapshot) = snapshot {
        snapshot.finish().await;
    }
    if let Some(code) = code {
        let _ = control.write_i32(code).await;
    }
}

/// Copies one stream until it ends or this is dropped.
struct Pump {
    task: AbortOnDropHandle<()>,
    writing: Arc<AtomicBool>,
}

impl Pump {
    fn new(
        mut from: impl AsyncRead + Send + Unpin + 'static,
        mut to: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let writing = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&writing);
        let task = tokio::spawn(async move {
            let mut chunk = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut chunk).await {
                flag.store(true, Ordering::Relaxed);
                let written = to.write_all(&chunk[..length]).await;
                flag.store(false, Ordering::Relaxed);
                if written.is_err() {
                    break;
                }
            }
        });
        Self { task: AbortOnDropHandle::new(task), writing }
    }

    fn is_held_up(&self) -> bool {
        self.writing.load(Ordering::Relaxed)
    }
}
