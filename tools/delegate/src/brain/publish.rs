//! `superagent_brain_publish`: from Brain into a project, as a new file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use superagent_core::{Call, Capability, Code, Effect, Need, Output, Result, Route, Service, Spec, Tool};
use superagent_workspace::NewFile;

use super::challenge::Terms;
use super::files::file_path;
use super::store::{Book, Brain};
use super::{given, required, sha256};
use crate::Delegates;
use crate::runs::merged;

const MANIFEST: &str = "manifest.json";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Step {
    Prepare,
    Confirm,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Publish {
    action: Step,
    /// Default: the current project.
    project_id: Option<String>,
    /// Default: the current session.
    session_id: Option<String>,
    /// A file in Brain, such as artifacts/report.pdf. `manifest.json` is the session's files with their checksums and notes.
    file_path: Option<String>,
    /// From the project's root. Nothing may be there.
    destination_path: Option<String>,
    /// From `prepare`. It works once, within 60 seconds.
    challenge: Option<String>,
    // The owner's, and so not advertised.
    #[schemars(skip)]
    connection: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Publication {
    session_id: String,
    file_path: String,
    total_bytes: usize,
    sha256: String,
    project_id: String,
    destination_path: String,
    /// A digest of the machine and the resolved path, since a project's id or a link may come to mean another place.
    place: String,
}

impl Terms for Publication {
    const PURPOSE: &str = "publish";
}

impl Publish {
    /// The session, the path and the content.
    fn source(&self, book: &Book) -> Result<(String, String, Vec<u8>)> {
        let (session, path) = (book.session(&self.session_id)?, required(&self.file_path, "filePath")?);
        if path == MANIFEST {
            let manifest = json!({ "sessionId": session, "files": book.finished_files(Some(&session))? });
            return Ok((session, path.to_owned(), format!("{manifest:#}\n").into()));
        }
        let file = book.file(&session, &file_path(path)?)?;
        let content = book.content(&file)?;
        Ok((session, file.file_path, content))
    }

    async fn work_out(self, brain: &Brain, call: &Call) -> Result<(Publication, NewFile)> {
        let destination_path = required(&self.destination_path, "destinationPath")?.to_owned();
        let read = move |book: &Book| self.source(book).map(|source| (sha256(&source.2), source));
        let (checksum, (session_id, file_path, content)) = brain.read(read).await?;
        let (project, total_bytes) = (call.permit()?.project(), content.len());
        let file = NewFile::plan(call, &destination_path, content).await?;
        let place = sha256(json!([project.location(), file.path().to_string_lossy()]).to_string());
        let project_id = project.id.to_string();
        Ok((
            Publication { session_id, file_path, total_bytes, sha256: checksum, project_id, destination_path, place },
            file,
        ))
    }

    /// Changes nothing. A confirmation is worked out anew, and must come to what was prepared.
    async fn check(&self, brain: &Brain, call: &Call) -> Result<(Publication, NewFile)> {
        if self.action == Step::Prepare {
            return self.clone().work_out(brain, call).await;
        }
        let challenge = self.challenge.clone();
        let prepared: Publication = brain.rehearse(move |book| book.redeem(&challenge)).await?;
        let or = |argument: &Option<String>, prepared: &str| Some(given(argument).unwrap_or(prepared).to_owned());
        let meant = Self {
            session_id: or(&self.session_id, &prepared.session_id),
            file_path: or(&self.file_path, &prepared.file_path),
            destination_path: or(&self.destination_path, &prepared.destination_path),
            ..self.clone()
        };
        Some(meant.work_out(brain, call).await?).filter(|(publication, _)| *publication == prepared).ok_or_else(|| {
            Code::FileChanged
                .because("The file, the project or the destination is not what was prepared. Prepare again.")
        })
    }
}

impl Tool for Publish {
    type Context = Delegates;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_brain_publish",
        "Publish a Brain artifact into a project. It never overwrites, and can be undone.\n\
         `prepare` checks it and gives a challenge. `confirm` with that challenge and the same projectId writes it.",
    )
    .example(r#"{"action":"prepare","filePath":"manifest.json","destinationPath":"docs/manifest.json"}"#);

    fn needs(&self) -> Vec<Need> {
        let route = given(&self.project_id).map(Route::to).unwrap_or_default();
        vec![Need::Service(Service::Brain), Need::Project { route, capabilities: Capability::Write.into() }]
    }

    fn subject(&self) -> String {
        format!("{} {}", self.action, given(&self.destination_path).unwrap_or_default()).trim_end().to_owned()
    }

    async fn rehearse(&self, delegates: &Delegates, call: &Call) -> Result<Option<String>> {
        let brain = Brain::open(delegates, call, given(&self.connection))?;
        self.check(&brain, call).await?.1.preview(call).await
    }

    async fn run(self, delegates: &Delegates, call: &Call) -> Result<Output> {
        let brain = Brain::open(delegates, call, given(&self.connection))?;
        let (publication, file) = self.check(&brain, call).await?;
        let mut record = json!(publication);
        record.as_object_mut().map(|fields| fields.shift_remove("place"));
        let outcome = match self.action {
            Step::Prepare => brain.update(move |book| book.challenge(&publication)).await?,
            Step::Confirm => {
                brain.update(move |book| book.redeem::<Publication>(&self.challenge)).await?;
                let label = format!("Published {} from Brain.", publication.file_path);
                json!({ "published": true, "checkpointId": file.create(&delegates.workspaces, call, &label).await? })
            }
        };
        Ok(merged([record, outcome]).into())
    }
}
