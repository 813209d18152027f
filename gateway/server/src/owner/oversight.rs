//! Answering what clients ask.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Effect, Millis, Output, Result, Spec, Tool, text};
use superagent_store::ApprovalState;

use crate::Gateway;
use crate::policy::Policy;

const PASS_LIFETIME: Millis = 60 * 60_000;

/// `row` with the name of its connection, which is what the owner knows it by.
pub(super) fn named(policy: &Policy, connection: &str, row: impl serde::Serialize) -> Value {
    let mut row = json!(row);
    row["connectionName"] = json!(policy.connection(connection).map(|connection| &connection.name));
    row
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListApprovals {}

impl Tool for ListApprovals {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_list_approvals",
        "List the calls that wait for approval, each with its exact command or diff.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (policy, pending) = (gateway.policy().await?, gateway.store.pending_approvals(call.standing().now).await?);
        Ok(json!({ "approvals": pending.iter().map(|request| named(&policy, &request.connection, request)).collect::<Vec<_>>() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AnswerApproval {
    id: String,
    approve: bool,
    /// Also stop asking about the same capabilities or service, for this connection.
    #[serde(default)]
    for_an_hour: bool,
}

impl Tool for AnswerApproval {
    type Context = Gateway;

    const SPEC: Spec =
        Spec::new(Effect::Owner, "superagent_owner_answer_approval", "Let a waiting call run, or deny it.")
            .example(r#"{"id":"a-1f0c9e52","approve":true}"#);

    fn subject(&self) -> String {
        format!("{} {}{}", self.id, self.answer(), if self.gives_passes() { " for an hour" } else { "" })
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let (id, now) = (self.id.trim().to_ascii_lowercase(), call.standing().now);
        let request = gateway.store.pending_approvals(now).await?.into_iter().find(|request| request.id == id);
        match request {
            Some(request) if self.gives_passes() && request.passes.is_empty() => Err(Code::InvalidArguments
                .because("What this call asks for can only be approved once. Approve it that way.")),
            Some(request) if gateway.store.answer_approval(&id, self.answer(), now).await? => {
                if self.gives_passes() {
                    gateway.store.give_passes(&request.connection, &request.passes, now, now + PASS_LIFETIME).await?;
                }
                Ok(json!({ "id": id, "state": self.answer(), "approval": named(&*gateway.policy().await?, &request.connection, &request) }).into())
            }
            _ => Err(Code::NotFound.because(format!(
                "No call waits as {}. `superagent mcp approvals` shows those that do.",
                text::quote(&id)
            ))),
        }
    }
}

impl AnswerApproval {
    fn gives_passes(&self) -> bool {
        self.approve && self.for_an_hour
    }

    fn answer(&self) -> ApprovalState {
        if self.approve { ApprovalState::Approved } else { ApprovalState::Denied }
    }
}
