//! Taking back what clients changed.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{
    Approval, Arguments, Call, Cleared, Code, Effect, Millis, OWNER, Output, Result, Spec, Tool, gate,
};
use superagent_workspace::undo::{Checkpoint, Selection, TakeBack};

use crate::Gateway;
use crate::catalog::Entry;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Undo {
    connection: Option<String>,
    project_id: Option<String>,
    /// Every change from this time on, in milliseconds since the epoch. Default: the latest change.
    since: Option<Millis>,
    /// Overwrite later edits.
    #[serde(default)]
    force: bool,
    /// Leave files that changed during a background command as they are.
    #[serde(default)]
    keep: bool,
}

impl Tool for Undo {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Owner,
        "superagent_owner_undo",
        "Take back the latest change to a project's files, or all of a connection's since a time.",
    );

    fn subject(&self) -> String {
        self.connection.clone().unwrap_or_default()
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let policy = gateway.policy().await?;
        let connection = match &self.connection {
            Some(given) if given != OWNER => Some(policy.client(given)?.id.clone()),
            owner_or_none => owner_or_none.clone(),
        };
        let selection = Selection { connection, since: self.since };
        let clear = |project: &str, force| {
            cleared(call, project, &TakeBack { selection: selection.clone(), force, keep: self.keep })
        };

        // Rehearsing finishes the checkpoints of interrupted commands, which can change what is latest.
        let mut projects = Vec::new();
        loop {
            let mut wanted = self.projects(gateway, call, &selection).await?;
            wanted.retain(|project| !projects.contains(project));
            if wanted.is_empty() {
                break;
            }
            for project in wanted {
                // With several projects, a conflict in the last must stop the first.
                clear(&project, self.force || self.since.is_none())?.rehearse(gateway).await?;
                projects.push(project);
            }
        }
        let mut done = Vec::new();
        for project in self.projects(gateway, call, &selection).await? {
            if let Output::Record(record) = clear(&project, self.force)?.run(gateway).await? {
                done.extend(record["count"].is_number().then_some(record));
            }
        }
        if done.is_empty() {
            return Err(Code::NotFound.because("There is no such change to undo. Checkpoints are kept for 7 days."));
        }
        Ok(json!({ "projects": done }).into())
    }
}

impl Undo {
    /// The projects that `selection` has changes in.
    async fn projects(&self, gateway: &Gateway, call: &Call, selection: &Selection) -> Result<Vec<String>> {
        let standing = call.standing();
        let only = self.project_id.as_deref().map(|id| standing.project(id)).transpose()?;
        let place_of = |checkpoint: &Checkpoint| {
            let named = only.or_else(|| standing.project(&checkpoint.project_id).ok());
            let others = standing.projects.values().filter(|_| only.is_none());
            let project = named.into_iter().chain(others).find(|it| checkpoint.is_in(it))?;
            Some(project.id.to_string())
        };
        let candidates = gateway.workspaces.history.candidates(selection, self.force).await?;
        let most = if self.since.is_some() { usize::MAX } else { 1 };
        let mut projects: Vec<_> = candidates.iter().filter_map(place_of).take(most).collect();
        projects.sort();
        projects.dedup();
        Ok(projects)
    }
}

/// Through the gate, so that the project's boundary holds for the owner too.
fn cleared(call: &Call, project: &str, take_back: &TakeBack) -> Result<Cleared<Gateway>> {
    let mut given = json!(take_back).as_object().cloned().unwrap_or_default();
    given.insert("projectId".to_owned(), Value::from(project));
    let request = Entry::of::<TakeBack>().request(&Arguments::new(&TakeBack::SPEC, given)?)?;
    gate::decide(call.standing(), request, Approval::None, call.patience().clone())
}
