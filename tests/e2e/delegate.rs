//! Jobs and terminal sessions, with real programs in the real sandbox.

mod jobs;
mod profiles;
mod sessions;

use serde_json::{Value, json};

use crate::support::{Client, Home, Reply, eventually};

/// Ends the home's terminal sessions, which would outlive it.
pub struct Tidy<'a>(pub &'a Home);

impl Drop for Tidy<'_> {
    fn drop(&mut self) {
        for run in self.0.state.join("delegate/runs").read_dir().into_iter().flatten().flatten() {
            let _ = self.0.program("tmux").args(["-S", "./tmux", "kill-server"]).current_dir(run.path()).output();
        }
    }
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

#[track_caller]
fn bridge(client: &impl Client, action: &str, arguments: Value) -> Reply {
    client.call("cli_bridge", with(arguments, json!({ "action": action })))
}

/// A job's arguments for a shell script.
fn script(text: &str, more: Value) -> Value {
    with(json!({ "cli": "custom", "binary": "bash", "args": ["-c", text] }), more)
}

#[track_caller]
fn ended(client: &impl Client, job: &Value) -> Value {
    let get = || bridge(client, "delegate.get", json!({ "jobId": job["jobId"] })).record();
    eventually(|| Some(get()).filter(|job| job["completionState"] != "pending"))
}

/// The most memory that a process has had, in KiB.
fn peak_memory(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn log_bytes(home: &Home, id: &Value) -> u64 {
    let log = home.state.join("delegate/runs").join(id.as_str().unwrap()).join("log");
    log.read_dir().unwrap().map(|part| part.unwrap().metadata().unwrap().len()).sum()
}
