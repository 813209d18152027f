//! What a restart would end, and asking for one.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_core::{Call, Code, Effect, Output, Result, Spec, Tool, limits, text};

use crate::succession::Order;
use crate::{Gateway, VERSION};

/// So that a list fits in a reply.
const NAMED: usize = 100;

/// Something that runs now, and ends with this process.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Work {
    kind: &'static str,
    id: String,
    connection: String,
    what: String,
    /// False for what a restart waits for, or what starts again by itself.
    needs_force: bool,
}

/// Those that need force come first.
async fn work(gateway: &Gateway, call: &Call) -> Result<Vec<Work>> {
    let of = |kind, needs_force, [id, connection, what]: [String; 3]| Work { kind, id, connection, what, needs_force };
    let commands = gateway.workspaces.commands.roster().into_iter();
    let mut all: Vec<_> =
        commands.map(|it| of("command", it.is_background, [it.id, it.connection, it.command])).collect();
    all.extend(gateway.delegates.roster(call).await?.into_iter().map(|job| of("job", true, job)));
    all.extend(gateway.workspaces.transfers.roster().into_iter().map(|transfer| of("transfer", true, transfer)));
    for chrome in gateway.browsers.launched().into_iter().filter(|chrome| chrome.ours) {
        all.push(of("browser", true, [chrome.pid.to_string(), String::new(), "Chrome, with its tabs".to_owned()]));
    }
    for upstream in &gateway.policy().await?.upstreams {
        if let Some(pid) = gateway.upstreams.pool.stats(&upstream.name).pid {
            all.push(of("upstream", false, [upstream.name.clone(), String::new(), format!("process {pid}")]));
        }
    }
    all.sort_by_key(|work| !work.needs_force);
    all.truncate(NAMED);
    all.iter_mut().for_each(|work| work.what = text::one_line(&text::abridge(&work.what, 160)));
    Ok(all)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CoreStatus {}

impl Tool for CoreStatus {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_core_status",
        "Show the server's process and binary, and the work that a restart would end.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (endpoint, restartable) = (gateway.endpoint()?, gateway.succession.restartable()?);
        Ok(json!({
            "pid": std::process::id(),
            "version": VERSION,
            "binary": restartable.binary.to_string_lossy(),
            "startedAt": restartable.started_at,
            "port": endpoint.options.port,
            "url": endpoint.url(),
            "draining": gateway.succession.is_ordered(),
            // This call is one of them.
            "runningCalls": gateway.running_calls().saturating_sub(1),
            "wouldEnd": work(gateway, call).await?,
        })
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Restart {
    /// An absolute path. By default, the one that the server was started from.
    binary: Option<PathBuf>,
    /// End background work.
    #[serde(default)]
    force: bool,
    /// Only check the binary.
    #[serde(default)]
    dry_run: bool,
    /// How long running calls get, up to a call's own limit.
    drain_ms: Option<u64>,
}

impl Tool for Restart {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_restart",
        "Check that a binary starts, let the running calls end, and have it take the server's place.",
    )
    .example(r#"{"dryRun":true}"#);

    fn subject(&self) -> String {
        self.binary.iter().map(|binary| binary.to_string_lossy()).collect()
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let binary = self.binary.unwrap_or(gateway.succession.restartable()?.binary.clone());
        if !binary.is_absolute() {
            return Err(Code::InvalidArguments.because("`binary` is relative. Give its whole path."));
        }
        let may_end = async || {
            let work = work(gateway, call).await?;
            let lost = work.iter().filter(|work| work.needs_force && !self.force && !self.dry_run);
            let lost: String = lost.map(|work| format!("\n  {} {}: {}", work.kind, work.id, work.what)).collect();
            if lost.is_empty() {
                return Ok(work);
            }
            Err(Code::ServerBusy.because(format!("A restart would end:{lost}\nWait for that, or pass --force.")))
        };
        // Before the trial, which may migrate the store, and again since it takes a while.
        may_end().await?;
        let version = gateway.succession.try_out(&binary).await?;
        let reply = json!({ "binary": binary.to_string_lossy(), "version": version, "wouldEnd": may_end().await? });
        if !self.dry_run {
            let drain_time = self.drain_ms.map_or(Duration::MAX, Duration::from_millis).min(limits::CALL_TIME);
            gateway.succession.order(Order { binary, drain_time })?;
        }
        Ok(reply.into())
    }
}
