//! Seeing what clients did.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Effect, Millis, OWNER, Output, Result, Spec, Tool};
use superagent_store::AuditFilter;

use super::oversight::named;
use crate::Gateway;
use crate::retention::{DAYS_SETTING, ENTRIES_SETTING};

const BUCKET: Millis = 60_000;
const BUCKETS: Millis = 60;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ReadAudit {
    connection: Option<String>,
    project_id: Option<String>,
    /// A tool's name, with or without its prefix.
    tool: Option<String>,
    /// Part of the subject.
    text: Option<String>,
    /// Refusals only.
    #[serde(default)]
    denied: bool,
    /// Only entries with a lower id.
    before: Option<i64>,
    /// Only entries with a higher id.
    after: Option<i64>,
    /// Take the first that match, and not the latest.
    #[serde(default)]
    from_oldest: bool,
    /// Default 100, at most 5000.
    limit: Option<u32>,
}

impl Tool for ReadAudit {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_read_audit",
        "Read the latest entries of the audit log, oldest first.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        let policy = gateway.policy().await?;
        let connection = match self.connection {
            Some(given) if given != OWNER => Some(policy.client(&given)?.id.clone()),
            owner_or_none => owner_or_none,
        };
        let filter = AuditFilter {
            connection,
            project: self.project_id.map(|id| id.to_ascii_lowercase()),
            tool: self.tool.map(|tool| tool.trim().to_owned()),
            text: self.text.map(|text| superagent_core::text::clip(&text, 300).to_owned()),
            denied_only: self.denied,
            before: self.before,
            after: self.after,
            from_oldest: self.from_oldest,
            limit: self.limit.unwrap_or(100).min(5000).into(),
        };
        gateway.audit.flush().await;
        let (entries, latest) = gateway.store.audit(&filter).await?;
        let entries: Value = entries.iter().map(|entry| named(&policy, &entry.connection, entry)).collect();
        Ok(json!({ "audit": entries, "latest": latest }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Summary {}

impl Tool for Summary {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_audit_summary",
        "Count clients' calls and refusals in each minute of the last hour.",
    )
    .read_only(true);

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let from = (call.standing().now / BUCKET + 1 - BUCKETS) * BUCKET;
        gateway.audit.flush().await;
        Ok(json!({ "from": from, "bucketMs": BUCKET, "buckets": gateway.store.audit_summary(from, BUCKET).await? })
            .into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SetRetention {
    days: Option<NonZeroU32>,
    entries: Option<NonZeroU32>,
}

impl Tool for SetRetention {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_set_retention",
        "Set how much of the audit log is kept, and delete the rest.",
    )
    .example(r#"{"days":30}"#);

    fn subject(&self) -> String {
        json!({ "days": self.days, "entries": self.entries }).to_string()
    }

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        for (name, value) in [(DAYS_SETTING, self.days), (ENTRIES_SETTING, self.entries)] {
            if let Some(value) = value {
                gateway.store.set_setting(name, &value.to_string()).await?;
            }
        }
        gateway.prune_audit().await?;
        Ok(json!({ "retention": gateway.policy().await?.retention }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ShowCommand {
    id: String,
}

impl Tool for ShowCommand {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_show_command",
        "Show any connection's command, with the start and end of its output.",
    )
    .read_only(true)
    .example(r#"{"id":"cmd-1f0c9e52a7b3"}"#);

    async fn run(self, gateway: &Gateway, _: &Call) -> Result<Output> {
        gateway.workspaces.account_of(&self.id).map(Output::from)
    }
}
