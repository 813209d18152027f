//! Sessions, which keep one piece of work's files apart from another's, and the figures.

use std::collections::BTreeMap;

use rusqlite::params;
use serde_json::{Value, json};
use superagent_core::{Code, Result, text};

use super::files::AREAS;
use super::request::Request;
use super::store::Book;
use super::{given, page, required};
use crate::random_id;

const MAX_SESSIONS: i64 = 200;
pub const CURRENT: &str = "(SELECT id FROM sessions ORDER BY chosen DESC LIMIT 1)";

impl Book<'_> {
    /// The id of the named one, or else of the current one.
    pub fn session(&self, named: &Option<String>) -> Result<String> {
        let select = format!("SELECT json_quote(id) FROM sessions WHERE id = ifnull(?1, {CURRENT})");
        self.select(&select, [given(named)])?.pop().ok_or_else(|| {
            let named = text::quote(given(named).unwrap_or_default());
            Code::NotFound.because(format!("Your Brain has no session {named}. `list` shows those it has."))
        })
    }

    /// For an action that takes in every session unless one is named.
    pub fn session_if_named(&self, named: &Option<String>) -> Result<Option<String>> {
        given(named).map(|_| self.session(named)).transpose()
    }

    fn describe_sessions(&self, only: Option<&str>) -> Result<Vec<Value>> {
        let select = format!(
            "SELECT json_object(
                'sessionId', s.id, 'title', title, 'createdAt', created_at, 'current', json(iif(s.id = {CURRENT}, 'true', 'false')),
                'files', count(f.id), 'bytes', ifnull(sum(f.size), 0), 'tasks', (SELECT count(*) FROM tasks WHERE session = s.id)
            ) FROM sessions s LEFT JOIN files f ON f.session = s.id AND transfer IS NULL
            WHERE s.id = ifnull(?1, s.id) GROUP BY s.id ORDER BY chosen DESC"
        );
        self.select(&select, [only])
    }

    pub fn list_sessions(&self, request: &Request) -> Result<Value> {
        Ok(page("sessions", &self.describe_sessions(None)?, request.offset))
    }

    pub fn inspect_session(&self, request: &Request) -> Result<Value> {
        Ok(self.describe_sessions(Some(&self.session(&request.session_id)?))?.pop().into())
    }

    pub fn create_session(&self, request: &Request) -> Result<Value> {
        let id = random_id("brs")?;
        self.execute("INSERT INTO sessions VALUES (?1, ?2, ?3, 0)", params![id, given(&request.title), self.now])?;
        self.check_room("sessions", MAX_SESSIONS)?;
        self.choose_session(&id)
    }

    pub fn resume_session(&self, request: &Request) -> Result<Value> {
        required(&request.session_id, "sessionId")?;
        self.choose_session(&self.session(&request.session_id)?)
    }

    fn choose_session(&self, id: &str) -> Result<Value> {
        self.execute("UPDATE sessions SET chosen = (SELECT max(chosen) + 1 FROM sessions) WHERE id = ?1", [id])?;
        Ok(self.describe_sessions(Some(id))?.pop().into())
    }

    pub fn storage(&self) -> Result<Value> {
        let mut record = json!({ "usedBytes": self.used_bytes()?, "quotaBytes": self.quota });
        let measure = "SELECT json_object('count', count(*), 'bytes', ifnull(sum(size), 0)) FROM";
        let areas = AREAS.map(|area| (area, format!("files WHERE transfer IS NULL AND path LIKE '{area}/%'")));
        let others = [("transfers", "files WHERE transfer NOT NULL".to_owned()), ("tasks", "tasks".to_owned())];
        for (name, rows) in areas.into_iter().chain(others) {
            record["areas"][name] = self.select::<Value>(&format!("{measure} {rows}"), [])?.pop().into();
        }
        Ok(record)
    }

    pub fn metrics(&self) -> Result<Value> {
        let (tasks, mut by_status) = (self.tasks(None)?, BTreeMap::<_, u32>::new());
        tasks.iter().for_each(|task| *by_status.entry(task.status.to_string()).or_default() += 1);
        let files =
            |filter: &str| self.number(&format!("SELECT count(*) FROM files WHERE transfer IS NULL AND {filter}"), []);
        Ok(json!({
            "sessions": self.number("SELECT count(*) FROM sessions", [])?,
            "files": files("1")?,
            "annotatedFiles": files("(summary NOT NULL OR tags != '[]')")?,
            "promotedFiles": files("job NOT NULL")?,
            "usedBytes": self.used_bytes()?,
            "tasks": by_status,
            "launches": tasks.iter().filter_map(|task| Some(task.launch.as_ref()?.attempt)).sum::<u32>(),
            "unreconciled": tasks.iter().filter(|task| task.open_launch().is_some()).count(),
        }))
    }
}
