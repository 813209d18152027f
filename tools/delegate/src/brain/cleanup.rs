//! Retention. Nothing is deleted but what a preview has counted and a challenge confirmed.

use std::collections::HashSet;

use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result};

use super::challenge::Terms;
use super::files::File;
use super::request::{Action, Request};
use super::sessions::CURRENT;
use super::store::Book;
use super::tasks::Task;
use super::{fitting, sha256};
use crate::runs::merged;

const USUAL_DAYS: u16 = 30;
const DAY: Millis = 24 * 3_600_000;

#[derive(Serialize, Deserialize)]
struct Cleanup {
    unchanged_since: Millis,
    session: Option<String>,
    /// With one, only files are deleted.
    folder: Option<String>,
    /// Open tasks, their files and the current session go too.
    everything: bool,
    digest: String,
}

impl Terms for Cleanup {
    const PURPOSE: &str = "cleanup";
}

struct Doomed {
    files: Vec<File>,
    tasks: Vec<Task>,
    sessions: Vec<String>,
}

impl Doomed {
    fn digest(&self) -> String {
        sha256(json!([self.files, self.tasks, self.sessions]).to_string())
    }

    fn describe(&self) -> Value {
        let files = self
            .files
            .iter()
            .map(|it| json!({ "sessionId": it.session_id, "filePath": it.file_path, "totalBytes": it.size }));
        let tasks = self.tasks.iter().map(|it| json!({ "taskId": it.id, "title": it.title, "status": it.status }));
        json!({
            "fileCount": self.files.len(),
            "taskCount": self.tasks.len(),
            "bytes": self.files.iter().map(|file| file.size).sum::<usize>(),
            "files": fitting(files, 36 << 10),
            "tasks": fitting(tasks, 16 << 10),
            "sessions": self.sessions,
        })
    }
}

impl Book<'_> {
    fn doomed(&self, terms: &Cleanup) -> Result<Doomed> {
        let Cleanup { unchanged_since, session, folder, everything, .. } = terms;
        let is_spared = |task: &Task| task.status.is_open() && !everything;
        let (tasks, kept_tasks): (Vec<_>, Vec<_>) = (self.tasks(session.as_deref())?.into_iter())
            .partition(|task| folder.is_none() && task.updated_at <= *unchanged_since && !is_spared(task));
        let needed: HashSet<_> = (kept_tasks.iter().filter(|task| is_spared(task)))
            .flat_map(|task| {
                task.checkpoint.artifacts.iter().map(|it| (&task.session, it.file_path.to_ascii_lowercase()))
            })
            .collect();
        let (files, kept_files): (Vec<_>, Vec<_>) =
            self.files("session = ifnull(?1, session)", [session])?.into_iter().partition(|file| {
                let is_needed = needed.contains(&(&file.session_id, file.file_path.to_ascii_lowercase()));
                file.updated_at <= *unchanged_since && !is_needed && folder.iter().all(|folder| file.is_within(folder))
            });
        let old = format!(
            "SELECT json_quote(id) FROM sessions
            WHERE id = ifnull(?1, id) AND created_at <= ?2 AND id != 'main' AND (?3 OR id != {CURRENT}) ORDER BY id"
        );
        let mut sessions: Vec<String> = self.select(&old, params![session, unchanged_since, everything])?;
        let in_use: HashSet<_> =
            kept_files.iter().map(|it| &it.session_id).chain(kept_tasks.iter().map(|it| &it.session)).collect();
        sessions.retain(|id| folder.is_none() && !in_use.contains(id));
        Ok(Doomed { files, tasks, sessions })
    }

    pub fn preview_cleanup(&self, request: &Request) -> Result<Value> {
        let days = request.days.unwrap_or(if request.everything { 0 } else { USUAL_DAYS });
        let terms = Cleanup {
            unchanged_since: self.now - Millis::from(days) * DAY,
            session: self.session_if_named(&request.session_id)?,
            folder: request.folder()?,
            everything: request.everything,
            digest: String::new(),
        };
        let doomed = self.doomed(&terms)?;
        let challenge = match request.action {
            Action::PrepareCleanup => self.challenge(&Cleanup { digest: doomed.digest(), ..terms })?,
            _ => Value::Null,
        };
        Ok(merged([challenge, json!({ "days": days }), doomed.describe()]))
    }

    pub fn confirm_cleanup(&self, request: &Request) -> Result<Value> {
        let terms: Cleanup = self.redeem(&request.challenge)?;
        let doomed = self.doomed(&terms)?;
        if doomed.digest() != terms.digest {
            return Err(
                Code::FileChanged.because("What would be deleted has changed since the preview. Prepare again.")
            );
        }
        doomed.files.iter().try_for_each(|file| self.delete_file(file))?;
        doomed
            .tasks
            .iter()
            .try_for_each(|task| self.execute("DELETE FROM tasks WHERE id = ?1", [&task.id]).map(drop))?;
        doomed.sessions.iter().try_for_each(|id| self.execute("DELETE FROM sessions WHERE id = ?1", [id]).map(drop))?;
        Ok(merged([json!({ "deleted": true }), doomed.describe()]))
    }
}
