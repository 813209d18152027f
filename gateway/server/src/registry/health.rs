//! Whether a project can be reached, step by step.

use std::path::Path;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_core::{
    Call, Capability, Code, Effect, Millis, Output, Permit, ProjectId, ProjectKind, Result, Spec, SshTarget, Tool,
};
use superagent_host::Window;
use superagent_host::ssh::connect::{self, Stage, UnknownKey};

use crate::Gateway;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Healthy,
    Unavailable,
    /// An earlier check failed.
    Skipped,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    name: &'static str,
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<u128>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Health {
    project_id: ProjectId,
    provider_kind: ProjectKind,
    status: Status,
    checked_at: Millis,
    duration_ms: u128,
    checks: Vec<Check>,
    remediation_hints: Vec<String>,
}

impl Check {
    fn new(name: &'static str, status: Status, message: impl Into<String>) -> Self {
        Self { name, status, message: message.into(), duration_ms: None }
    }

    fn skipped(name: &'static str) -> Self {
        Self::new(name, Status::Skipped, "An earlier check failed.")
    }
}

/// Checks the project of one of the call's permits.
pub(crate) async fn check_health(call: &Call, permit: &Permit, timeout_ms: Option<u64>) -> Health {
    let (project, started) = (permit.project(), Instant::now());
    let limit = Duration::from_millis(timeout_ms.unwrap_or(8000).clamp(1000, 15_000));
    let (mut checks, mut hint) = match project.ssh() {
        Some(target) => check_connection(&target, limit).await,
        None => (Vec::new(), None),
    };
    if hint.is_some() {
        checks.push(Check::skipped("root"));
    } else {
        let root = check_root(call, permit, limit.saturating_sub(started.elapsed())).await;
        hint = (root.status != Status::Healthy).then(|| root.message.clone());
        checks.push(root);
    }
    Health {
        project_id: project.id.clone(),
        provider_kind: project.kind,
        status: if hint.is_none() { Status::Healthy } else { Status::Unavailable },
        checked_at: call.standing().now,
        duration_ms: started.elapsed().as_millis(),
        checks,
        remediation_hints: hint.into_iter().collect(),
    }
}

/// Connects anew: the kept connection would hide a key that has since been revoked or withdrawn.
async fn check_connection(target: &SshTarget, limit: Duration) -> (Vec<Check>, Option<String>) {
    let failure = connect::connect_within(target, UnknownKey::Refuse, limit).await.err();
    let check = |stage: Stage| match &failure {
        Some(failure) if failure.stage == stage => Check::new(stage.name(), Status::Unavailable, &failure.what),
        Some(failure) if failure.stage < stage => Check::skipped(stage.name()),
        _ => Check::new(
            stage.name(),
            Status::Healthy,
            match stage {
                Stage::Settings => format!("The settings lead to {}.", connect::way_to(target).unwrap_or_default()),
                Stage::Dns => "The name has an address.".to_owned(),
                Stage::Tcp => "An SSH server answers.".to_owned(),
                Stage::HostKey => "The host key is known.".to_owned(),
                Stage::Login => "The host accepts a key.".to_owned(),
            },
        ),
    };
    (Stage::ALL.map(check).into(), failure.map(|failure| failure.next))
}

async fn check_root(call: &Call, permit: &Permit, limit: Duration) -> Check {
    let started = Instant::now();
    let first = Window { offset: 0, limit: 1 };
    let probe = async { superagent_host::open_with(call, permit)?.list(Path::new(""), first).await };
    let probed = tokio::time::timeout(limit, probe).await.unwrap_or_else(|_| {
        Err(Code::Timeout.because("The root did not answer. Check the disk or mount that it is on."))
    });
    let check = match probed {
        Ok(_) => Check::new("root", Status::Healthy, "The root can be read."),
        Err(error) => Check::new("root", Status::Unavailable, error.message),
    };
    Check { duration_ms: Some(started.elapsed().as_millis()), ..check }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct CheckProjectHealth {
    /// Default 8000, at most 15000.
    timeout_ms: Option<u64>,
}

impl Tool for CheckProjectHealth {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Safe, "superagent_check_project_health", "Check that a project can be reached and read.")
            .needs(Capability::Read)
            .listed()
            .keywords("diagnose reachable online ssh")
            .example(r#"{"projectId":"demo"}"#);

    async fn run(self, _: &Gateway, call: &Call) -> Result<Output> {
        Ok(json!(check_health(call, call.permit()?, self.timeout_ms).await).into())
    }
}
