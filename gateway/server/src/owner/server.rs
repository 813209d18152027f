//! The gateway itself: what it is, whether it is well, and stopping it.

use std::os::unix::fs::PermissionsExt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Effect, Output, Result, Spec, Tool, ToolError};

use superagent_host::sandbox::{Backend, Promise, Sandbox};

use crate::catalog::Kind;
use crate::{ConsolePort, Gateway, Invitation, VERSION, controls};

const HOUR: superagent_core::Millis = 60 * 60_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Status {}

impl Tool for Status {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_status",
        "Show the server, the mode, and how many projects, connections and approvals there are.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (policy, endpoint) = (gateway.policy().await?, gateway.endpoint.get());
        let [jobs, sessions] = gateway.delegates.running(call).await?;
        gateway.audit.flush().await;
        let last_hour = gateway.store.audit_summary(call.standing().now - HOUR, HOUR).await?;
        Ok(json!({
            "version": VERSION,
            "stateDir": gateway.state.path().to_string_lossy(),
            "running": endpoint.is_some(),
            "url": endpoint.map(|endpoint| endpoint.url()),
            "localUrl": endpoint.map(|endpoint| endpoint.local_url()),
            "auth": endpoint.map(|endpoint| endpoint.options.auth),
            "tunnel": endpoint.and_then(|endpoint| endpoint.tunnel.status()),
            "pid": endpoint.map(|_| std::process::id()),
            "projectId": gateway.launch_project(),
            "mode": policy.saved_mode,
            "effectiveMode": policy.mode,
            "exposure": policy.exposure,
            "paused": policy.is_paused,
            "consolePort": gateway.console.get().map(|console| console.port),
            "services": gateway.services(&policy, super::Profiles::Installed).collect::<Vec<_>>(),
            "runningJobs": jobs,
            "runningSessions": sessions,
            "callsLastHour": last_hour.iter().map(|bucket| bucket.calls).sum::<i64>(),
            "refusalsLastHour": last_hour.iter().map(|bucket| bucket.refusals).sum::<i64>(),
            "retention": policy.retention,
            "projectCount": policy.projects.len(),
            "connectionCount": policy.clients().filter(|connection| connection.revoked_at.is_none()).count(),
            "approvalCount": gateway.store.pending_approvals(call.standing().now).await?.len(),
        })
        .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Doctor {}

impl Tool for Doctor {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_doctor",
        "Check the store, the key, the shell, the sandbox and each project's root.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let place = match gateway.state.store_choice() {
            Ok(choice) if gateway.store.is_shared() => choice.to_string(),
            _ => gateway.state.store().display().to_string(),
        };
        let store = gateway.store.verify().await.map(|()| place);
        let key = gateway.state.secret().map(|_| "readable".to_owned());
        let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let shell = folders
            .iter()
            .map(|folder| folder.join("bash"))
            .find(|path| path.metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0));
        let shell = shell
            .map(|path| path.display().to_string())
            .ok_or("bash is not on PATH, so no command can run. Install it.");

        let mut checks = vec![check("store", store), check("key", key), check("shell", shell)];
        checks.extend(sandbox_checks(&gateway.workspaces.sandbox).await);
        checks.push(check("search", gateway.search_check().await?));
        for (id, root) in
            call.standing().projects.values().filter_map(|project| Some((&project.id, project.root.as_ref()?)))
        {
            let found = match root.canonicalize() {
                Ok(resolved) if resolved == *root => Ok(root.display().to_string()),
                _ => Err(format!(
                    "{} is gone or is now a link. Restore it, or run: superagent mcp project remove {id}",
                    root.display()
                )),
            };
            checks.push(check(&format!("project {id}"), found));
        }
        Ok(json!({ "healthy": checks.iter().all(|check| check["ok"] == true), "sandbox": gateway.workspaces.sandbox.backend().await.name(), "checks": checks }).into())
    }
}

async fn sandbox_checks(sandbox: &Sandbox) -> Vec<Value> {
    let backend = sandbox.backend().await;
    let probed = match (backend, backend.notice()) {
        (Backend::Unavailable { .. }, Some(notice)) => Err(notice),
        _ => sandbox.probe(backend).await.map_err(|error| error.message),
    };
    let summary = probed.as_ref().map(|_| backend.notice().unwrap_or_else(|| backend.name().to_owned()));
    let promises = probed.iter().flatten().map(|Promise { name, holds }| {
        check(
            &format!("sandbox: {name}"),
            if *holds { Ok("A command tried, and failed.".to_owned()) } else { Err("A command did it.") },
        )
    });
    [check("sandbox", summary)].into_iter().chain(promises).collect()
}

fn check(name: &str, found: Result<String, impl ToString>) -> Value {
    json!({ "name": name, "ok": found.is_ok(), "message": found.unwrap_or_else(|problem| problem.to_string()) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListCatalog {}

impl Tool for ListCatalog {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_list_catalog", "Describe every tool, resource and prompt.")
            .read_only(true);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let [tools, resources, prompts] = [Kind::Tool, Kind::Resource, Kind::Prompt]
            .map(|kind| gateway.catalog.all(kind).iter().map(|entry| controls::description(entry)).collect::<Vec<_>>());
        Ok(json!({ "tools": tools, "resources": resources, "prompts": prompts }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stop {}

impl Tool for Stop {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(Effect::Owner, "superagent_owner_stop", "Stop the server.");

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let endpoint = gateway.endpoint()?;
        gateway.stop();
        Ok(json!({ "url": endpoint.local_url(), "pid": std::process::id() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowSetup {}

impl Tool for ShowSetup {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_show_setup",
        "Show what the server was started with, so that another can take its place.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let workspace = gateway.launch.get().and_then(|launch| launch.project()?.root.as_ref());
        let console = gateway.console.get().map(|console| ConsolePort::IfFree(console.port)).unwrap_or_default();
        Ok(json!({ "console": console, "http": gateway.endpoint()?.options, "options": gateway.options, "workspace": workspace }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RefreshTunnel {}

impl Tool for RefreshTunnel {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_refresh_tunnel",
        "Have the server take up its tunnel's current names.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let endpoint = gateway.endpoint()?;
        endpoint.refresh();
        Ok(json!({ "url": endpoint.url() }).into())
    }
}

impl Tool for Invitation {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_welcome",
        "Give the server's URL, with an approval code or the launch folder's token.",
    )
    .example(r#"{"approvalCode":true}"#);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        match gateway.welcome(&self).await {
            Ok(ready) => Ok(json!(ready).into()),
            Err(crate::Error::Refused(error)) => Err(error),
            Err(error) => Err(ToolError::internal(error)),
        }
    }
}
