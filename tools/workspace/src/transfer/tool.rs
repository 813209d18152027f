//! `transfer`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{
    Call, Capabilities, Capability, Code, Effect, Need, Output, Permit, Result, Route, Spec, Tool, ToolError,
};

use super::{Options, report};
use crate::Workspaces;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Transfer {
    /// A file or folder.
    from: Option<String>,
    /// What becomes its copy. A file goes into a folder that is there. Default: the same path.
    to: Option<String>,
    /// Default: `projectId`.
    from_project_id: Option<String>,
    /// Default: `projectId`.
    to_project_id: Option<String>,
    /// Also delete what the source lacks.
    #[serde(default)]
    delete: bool,
    /// Only say what would change.
    #[serde(default)]
    dry_run: bool,
    /// Comma-separated globs for what is neither copied nor deleted.
    exclude: Option<String>,
    /// Instead of `from`: wait for a transfer that is still running.
    transfer_id: Option<String>,
    /// Stop `transferId`.
    #[serde(default)]
    cancel: bool,
    /// Reply by then. Default: about 40 s.
    wait_ms: Option<u64>,
    // For the owner's `push` and `pull`: that path is an absolute one on this machine, in no project.
    #[serde(default)]
    #[schemars(skip)]
    from_local: bool,
    #[serde(default)]
    #[schemars(skip)]
    to_local: bool,
}

/// Where the permit of one end comes from.
#[derive(Clone, Copy)]
enum Side<'a> {
    Routed,
    Named(&'a str),
    Owners,
}

impl Transfer {
    /// The destination first, since a call is recorded under its first project. None if nothing is started.
    fn sides(&self) -> impl Iterator<Item = (Side<'_>, Capabilities)> {
        // Both list what is there.
        let looks = (self.delete || self.dry_run).then_some(Capability::Read);
        let sides = [
            (
                self.to_local,
                &self.to_project_id,
                looks.into_iter().chain([Capability::Write]).collect::<Capabilities>(),
            ),
            (self.from_local, &self.from_project_id, Capability::Read.into()),
        ];
        sides.into_iter().filter(|_| self.polled().is_none()).map(|(is_local, id, capability)| match id.as_deref() {
            _ if is_local => (Side::Owners, capability),
            None | Some("") => (Side::Routed, capability),
            Some(id) => (Side::Named(id), capability),
        })
    }

    fn polled(&self) -> Option<&str> {
        self.transfer_id.as_deref().filter(|id| !id.is_empty())
    }

    /// The source and the destination.
    fn places(&self, call: &Call) -> Result<[(Permit, &str); 2]> {
        let Some(from) = self.from.as_deref().filter(|_| !self.cancel) else {
            return Err(Code::InvalidArguments
                .because("Pass `from` to start a transfer, or `transferId` to follow or cancel one."));
        };
        let mut named = call.permits().iter().skip(usize::from(!self.capabilities().is_empty()));
        let mut permits = self.sides().map(|(side, _)| match side {
            Side::Routed => call.permit().cloned(),
            Side::Named(_) => named.next().cloned().ok_or_else(undeclared),
            Side::Owners => call.owners_folder("/"),
        });
        let (target, source) = (permits.next().ok_or_else(undeclared)??, permits.next().ok_or_else(undeclared)??);
        Ok([(source, from), (target, self.to.as_deref().unwrap_or(from))])
    }

    fn options(&self) -> Options {
        let (exclude, wait) = (self.exclude.clone(), self.wait_ms.map(Duration::from_millis));
        Options { dry_run: self.dry_run, delete: self.delete, exclude, wait }
    }
}

/// A folder of the owner's is no project, so no secret can be allowed in it.
fn with_usable_advice(call: &Call, mut error: ToolError) -> ToolError {
    if let Some((fact, rest)) = error.message.split_once("the owner can run: superagent mcp project allow ")
        && rest.split(' ').next().is_some_and(|id| call.standing().project(id).is_err())
    {
        error.message = format!("{fact}register its folder as a project, and allow the file there.");
    }
    error
}

fn undeclared() -> ToolError {
    ToolError::internal("a transfer lacks the permit for one end")
}

impl Tool for Transfer {
    type Context = Workspaces;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_transfer",
        "Copy a file or folder between two projects, local or SSH, or within one.\n\
         Needs `read` on the source and `write` on the destination. Sends only what differs, verified by SHA-256. \
         Keeps modes and links; leaves out .git and secret files. A long one goes on under its `transferId`. \
         superagent_checkpoints can undo it.",
    )
    .needs(Capability::Write)
    .keywords("scp rsync cp upload download push pull deploy mirror remote directory")
    .example(r#"{"from":"README.md","to":"docs/README.md"}"#);

    fn capabilities(&self) -> Capabilities {
        self.sides()
            .filter(|(side, _)| matches!(side, Side::Routed))
            .fold(Capabilities::NONE, |all, (_, more)| all | more)
    }

    fn needs(&self) -> Vec<Need> {
        let need = |(side, capabilities): (Side, Capabilities)| match side {
            Side::Named(id) => Some(Need::Project { route: Route::to(id), capabilities }),
            Side::Routed | Side::Owners => None,
        };
        self.sides().filter_map(need).collect()
    }

    fn subject(&self) -> String {
        let place = |id: &Option<String>, path: Option<&String>| {
            id.iter().chain(path).map(String::as_str).collect::<Vec<_>>().join(":")
        };
        let (from, to) = (self.from.as_ref(), self.to.as_ref().or(self.from.as_ref()));
        let moved = || format!("{} to {}", place(&self.from_project_id, from), place(&self.to_project_id, to));
        self.polled().map_or_else(moved, str::to_owned)
    }

    async fn rehearse(&self, workspaces: &Workspaces, call: &Call) -> Result<Option<String>> {
        if let Some(id) = self.polled() {
            return workspaces.transfers.find(call, id).map(|_| None);
        }
        let [from, to] = self.places(call)?;
        super::rehearse(call, (&from.0, from.1), (&to.0, to.1), &self.options()).await
    }

    async fn run(self, workspaces: &Workspaces, call: &Call) -> Result<Output> {
        let Some(id) = self.polled() else {
            let [from, to] = self.places(call)?;
            let copied = super::copy(workspaces, call, (&from.0, from.1), (&to.0, to.1), self.options()).await;
            return copied.map_err(|error| with_usable_advice(call, error));
        };
        let job = workspaces.transfers.find(call, id)?;
        if self.cancel {
            job.stop.cancel();
        }
        job.wait(call, self.options().wait).await;
        // Approving this call would not start the transfer again.
        report::of(&job).map_err(|error| match error.code {
            Code::ApprovalRequired => Code::Timeout.because(format!(
                "{} That was found too late to ask, and nothing was written. Transfer that path by itself first.",
                error.message
            )),
            _ => with_usable_advice(call, error),
        })
    }
}
