//! `tool_preflight`. It has no rules of its own: it reports what dispatch and the gate say.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superagent_core::{Approval, Call, Code, Effect, Object, Output, Result, Spec, Tool};

use crate::Gateway;
use crate::audit::Record;
use crate::dispatch::Ask;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Preflight {
    name: String,
    #[serde(default, deserialize_with = "super::object_or_json")]
    #[schemars(with = "Option<Object>")]
    arguments: Object,
    /// Added to the arguments.
    project_id: Option<String>,
    /// Added to the arguments.
    action: Option<String>,
}

impl Tool for Preflight {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_tool_preflight",
        "Check whether a call would be allowed, without making it.",
    )
    .listed()
    .example(r#"{"name":"superagent_exec_command","arguments":{"command":"make test"}}"#);

    fn subject(&self) -> String {
        self.name.clone()
    }

    async fn run(mut self, gateway: &Gateway, call: &Call) -> Result<Output> {
        for (key, value) in [("projectId", &self.project_id), ("action", &self.action)] {
            if let Some(value) = value {
                self.arguments.insert(key.to_owned(), value.as_str().into());
            }
        }
        let (standing, mut capability) = (call.standing(), None);
        let verdict = async {
            let target =
                gateway.target(standing, Ask::tool(&self.name, self.arguments), &mut Record::new("", "")).await?;
            capability = target.entry.spec.capability;
            match gateway.rehearse(standing, &target, Approval::None, call.patience()).await {
                // As in a call, the owner is not asked about what would fail anyway.
                Err(held) if held.code == Code::ApprovalRequired => {
                    gateway.rehearse(standing, &target, Approval::Given, call.patience()).await.and(Err(held))
                }
                verdict => verdict,
            }
        };
        let failure = verdict.await.err();
        let (readiness, reason_code, failed_check) =
            failure.as_ref().map_or(("ready", "ready", ""), |error| classify(error.code));

        let mut checks: Object = CHECKS
            .iter()
            .take_while(|check| **check != failed_check)
            .map(|&check| (check.into(), json!({ "pass": true })))
            .collect();
        if let Some(error) = &failure {
            checks.insert(failed_check.into(), json!({ "pass": false, "code": error.code, "message": error.message }));
        }
        Ok(json!({
            "ok": failure.is_none(),
            "toolName": self.name,
            "action": self.action,
            "readiness": readiness,
            "reasonCode": reason_code,
            "code": failure.as_ref().map(|error| error.code),
            "message": failure.as_ref().map_or("The call would be allowed.", |error| &error.message),
            "capability": capability,
            "checks": checks,
        })
        .into())
    }
}

/// In the order that they are made. Those after a failed one are not reported.
const CHECKS: [&str; 8] = [
    "tool_and_action",
    "mode",
    "oauth",
    "schema_and_arguments",
    "project_grants",
    "path_boundary",
    "service_availability",
    "native_approval",
];

/// The readiness, the reason and the check that a code falls under.
fn classify(code: Code) -> (&'static str, &'static str, &'static str) {
    use Code::*;
    match code {
        UnknownTool | UnsupportedOperation => ("unsupported_here", "unsupported_action", "tool_and_action"),
        Paused | OwnerOnly | YoloOff | YoloFullRequired => ("policy_blocked", "host_policy_blocked", "mode"),
        InvalidCredential | ConnectionRevoked | InsufficientOauthScope | InsufficientOauthAdminScope => {
            ("policy_blocked", "oauth_scope_missing", "oauth")
        }
        GrantMissing | CapabilityDenied | ProjectDisabled | UnknownProject => {
            ("policy_blocked", "project_grant_missing", "project_grants")
        }
        OutsideProject => ("policy_blocked", "file_outside_project", "path_boundary"),
        ProtectedPath | BlockedPath | BlockedAddress => ("policy_blocked", "host_policy_blocked", "path_boundary"),
        ApprovalRequired | ApprovalDenied => ("approval_required", "approval_required", "native_approval"),
        OutcomeUnknown | ProviderUnavailable | SandboxUnavailable | ServerBusy | Timeout | Cancelled | IoError
        | InternalError => ("service_unavailable", "service_unavailable", "service_availability"),
        InvalidArguments | TooLarge | NotFound | AlreadyExists | FileChanged | NoMatch | AmbiguousMatch
        | CommandFailed => ("unsupported_here", "invalid_arguments", "schema_and_arguments"),
    }
}
