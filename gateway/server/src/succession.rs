//! Giving way to another binary in the same process: what was asked for, and waiting for the calls to end.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;
use superagent_core::{Code, Millis, Result, text};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::Gateway;

const TRIAL_TIME: Duration = Duration::from_secs(30);
const TRIAL_BYTES: u64 = 16 << 10;
const POLL: Duration = Duration::from_millis(10);

/// How a server can be started again.
pub struct Restartable {
    /// Where its binary was when it started, and so where an upgrade puts the next.
    pub binary: PathBuf,
    /// With these, a binary does all of a start but listen, and prints `{"ok":true,"version":…}`.
    pub trial_arguments: Vec<OsString>,
    pub started_at: Millis,
}

pub(crate) struct Order {
    pub binary: PathBuf,
    pub drain_time: Duration,
}

#[derive(Default)]
pub(crate) struct Succession {
    restartable: OnceLock<Restartable>,
    order: OnceLock<Order>,
    ordered: CancellationToken,
}

impl Succession {
    pub fn restartable(&self) -> Result<&Restartable> {
        self.restartable.get().ok_or_else(|| Code::NotFound.because("No server is running."))
    }

    pub fn is_ordered(&self) -> bool {
        self.order.get().is_some()
    }

    pub fn order(&self, order: Order) -> Result<()> {
        self.order.set(order).map_err(|_| Code::AlreadyExists.because("A restart is under way. Wait for it."))?;
        self.ordered.cancel();
        Ok(())
    }

    pub async fn next_order(&self) -> Option<&Order> {
        self.ordered.cancelled().await;
        self.order.get()
    }

    /// Gives `binary`'s version, if it can take this server's place.
    pub async fn try_out(&self, binary: &Path) -> Result<String> {
        let unfit = |why: String| {
            Code::CommandFailed.because(format!("{} can't take over, so the server goes on. {why}", binary.display()))
        };
        let mut command = tokio::process::Command::new(binary);
        command.args(&self.restartable()?.trial_arguments).env_remove("SUPERAGENT_STORE").kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let trial = async {
            let (mut child, mut printed) = (command.spawn()?, Vec::new());
            if let Some(output) = child.stdout.take() {
                output.take(TRIAL_BYTES).read_to_end(&mut printed).await?;
            }
            std::io::Result::Ok((child.wait().await?, printed))
        };
        let (status, printed) = tokio::time::timeout(TRIAL_TIME, trial)
            .await
            .map_err(|_| unfit(format!("It did not start within {} s.", TRIAL_TIME.as_secs())))?
            .map_err(|error| unfit(format!("It could not be run: {error}.")))?;
        let said: Value = serde_json::from_slice(&printed).unwrap_or_default();
        match (said["version"].as_str().filter(|_| status.success()), said["error"].as_str()) {
            (Some(version), _) => Ok(version.to_owned()),
            (None, Some(error)) => Err(unfit(text::abridge(error, 600))),
            (None, None) => Err(unfit(format!("It did not answer as Superagent does ({status})."))),
        }
    }
}

impl Gateway {
    pub fn allow_restart(&self, restartable: Restartable) {
        let _ = self.succession.restartable.set(restartable);
    }

    /// Never too few. One count includes clients that only listen, and the other the owner's open sockets.
    pub(crate) fn running_calls(&self) -> usize {
        self.in_flight.total().min(self.calls.len())
    }

    pub(crate) async fn until_no_call_runs(&self) {
        while self.running_calls() > 0 {
            tokio::time::sleep(POLL).await;
        }
    }
}
