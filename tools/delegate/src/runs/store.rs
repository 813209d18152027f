//! The records of all runs on this machine.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, Params, params};
use superagent_core::{Code, Result, ToolError, text};
use superagent_workspace::database::{Database, failed};

use super::{Kind, Run, Status, folder};
use crate::profile;

const MIGRATIONS: &[&str] = &["CREATE TABLE runs (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, connection TEXT NOT NULL, name TEXT COLLATE BINARY,
    is_live INTEGER NOT NULL, record TEXT NOT NULL, UNIQUE (connection, kind, name)
); CREATE INDEX live_runs ON runs (is_live)"];
const LIVE_IN_ALL: usize = 64;
const ENDED_OF_A_KIND: i64 = 100;
const ENDED_IN_ALL: i64 = 1000;

#[derive(Clone)]
pub struct Runs {
    database: Database,
    folder: Arc<PathBuf>,
}

pub enum Seat {
    /// With what [`Run::hold`] gives.
    Taken(Run, File),
    /// The connection has one of that name already.
    Occupied(Run),
}

struct Table<'a> {
    database: &'a Connection,
    folder: &'a Path,
}

impl Runs {
    pub fn new(folder: &Path) -> Self {
        Self { database: Database::new(folder.join("runs.db"), MIGRATIONS), folder: folder.to_owned().into() }
    }

    /// Runs that nobody attends any more are ended first.
    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Table) -> Result<T> + Send + 'static) -> Result<T> {
        let folder = Arc::clone(&self.folder);
        let work = move |database: &Connection| {
            let table = Table { database, folder: &folder };
            table.end_abandoned()?;
            work(&table)
        };
        self.database.update(work).await
    }

    /// Newest first. With no connection, everyone's.
    pub async fn list(&self, kind: Kind, connection: Option<String>) -> Result<Vec<Run>> {
        if !self.database.exists() {
            return Ok(Vec::new());
        }
        let filter = "kind = ?1 AND (?2 IS NULL OR connection = ?2)";
        self.with(move |table| table.select(filter, params![kind.to_string(), connection])).await
    }

    /// Those with that id or name.
    pub async fn matching(&self, kind: Kind, connection: Option<String>, word: String) -> Result<Vec<Run>> {
        let filter = "kind = ?1 AND (?2 IS NULL OR connection = ?2) AND ?3 IN (id, name)";
        self.with(move |table| table.select(filter, params![kind.to_string(), connection, word])).await
    }

    pub async fn get(&self, id: &str) -> Result<Run> {
        let (folder, wanted) = (Arc::clone(&self.folder), id.to_owned());
        let run = self.database.read(move |database| Table { database, folder: &folder }.get(&wanted)).await?;
        if run.is_abandoned() { self.change(id, |_| Ok(())).await } else { Ok(run) }
    }

    pub async fn change(&self, id: &str, change: impl FnOnce(&mut Run) -> Result<()> + Send + 'static) -> Result<Run> {
        let id = id.to_owned();
        self.with(move |table| {
            let mut run = table.get(&id)?;
            change(&mut run)?;
            table.put(&run).map(|()| run)
        })
        .await
    }

    /// Enters a run, or an ended one again, if there is room and its artifacts are free. `most` is for its connection.
    pub async fn seat(&self, mut run: Run, most: usize) -> Result<Seat> {
        self.with(move |table| {
            let filter = "connection = ?1 AND kind = ?2 AND name = ?3 AND (id != ?4 OR is_live)";
            if let Some(other) =
                table.select(filter, params![run.connection, run.kind.to_string(), run.name, run.id])?.pop()
            {
                return Ok(Seat::Occupied(other));
            }
            check_room(&run, &table.select("is_live", [])?, most)?;
            run.folder = table.folder_of(&run.id);
            let held = run.hold()?;
            table.put(&run)?;
            table.forget_old(&run)?;
            Ok(Seat::Taken(run, held))
        })
        .await
    }

    /// Gives those that were deleted: the ones that have ended.
    pub async fn delete(&self, ids: Vec<String>) -> Result<Vec<Run>> {
        self.with(move |table| {
            let ended = table.select("NOT is_live AND id IN (SELECT value FROM json_each(?1))", [json(&ids)?])?;
            ended.iter().try_for_each(|run| table.delete(run)).map(|()| ended)
        })
        .await
    }
}

fn check_room(run: &Run, live: &[Run], most: usize) -> Result<()> {
    let kind = run.kind;
    let own = live.iter().filter(|other| other.connection == run.connection && other.kind == kind);
    if own.count() >= most {
        return Err(Code::ServerBusy.because(format!(
            "This connection has {most} {kind}s running, which is the limit. Wait for one, or end one."
        )));
    }
    if live.len() >= LIVE_IN_ALL {
        return Err(Code::ServerBusy.because("This machine runs as many jobs and sessions as it may. Try again later."));
    }
    let mut claimed = live.iter().flat_map(|other| &other.artifacts);
    match claimed.find_map(|theirs| run.artifacts.iter().find(|ours| ours.claim == theirs.claim)) {
        None => Ok(()),
        Some(taken) => Err(Code::AlreadyExists.because(format!(
            "A running job has claimed {}. Wait for it, or use `worktree`.",
            text::quote(&taken.path)
        ))),
    }
}

fn json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(ToolError::internal)
}

impl Table<'_> {
    fn folder_of(&self, id: &str) -> PathBuf {
        self.folder.join("runs").join(id)
    }

    fn select(&self, filter: &str, parameters: impl Params) -> Result<Vec<Run>> {
        let select = format!("SELECT record FROM runs WHERE {filter} ORDER BY rowid DESC");
        let mut statement = self.database.prepare_cached(&select).map_err(failed)?;
        let records = statement.query_map(parameters, |row| row.get::<_, String>(0)).map_err(failed)?;
        let parse = |record: rusqlite::Result<String>| {
            let run: Run = serde_json::from_str(&record.map_err(failed)?).map_err(ToolError::internal)?;
            Ok(Run { folder: self.folder_of(&run.id), ..run })
        };
        records.map(parse).collect()
    }

    fn get(&self, id: &str) -> Result<Run> {
        let run = self.select("id = ?1", [id])?.pop();
        run.ok_or_else(|| Code::NotFound.because(format!("{} has been deleted.", text::quote(id))))
    }

    fn put(&self, run: &Run) -> Result<()> {
        let put =
            "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET is_live = ?5, record = ?6";
        let row = params![run.id, run.kind.to_string(), run.connection, run.name, run.status.is_live(), json(run)?];
        self.database.execute(put, row).map_err(failed)?;
        if !run.status.is_live() {
            self.clear_home(run);
        }
        Ok(())
    }

    /// A session keeps its transcript, to be resumed from. No copy of a login outlives its run.
    fn clear_home(&self, run: &Run) {
        match run.order.profile.as_ref().map(|name| profile::named(self.folder, name)) {
            Some(Ok(profile)) if run.kind == Kind::Session => {
                folder::unlock(&run.home());
                profile.remove_login(&run.home());
            }
            _ => folder::remove(&run.home()),
        }
    }

    fn end_abandoned(&self) -> Result<()> {
        self.select("is_live", [])?.into_iter().filter(Run::is_abandoned).try_for_each(|mut run| {
            let (status, reason) = match run.kind {
                Kind::Job => {
                    (Status::Interrupted, "Its gateway ended. It may have changed files, and is not run again.")
                }
                Kind::Session => (Status::Orphaned, "Its terminal is gone."),
            };
            run.end(status, Some(reason.to_owned()));
            self.put(&run)
        })
    }

    fn forget_old(&self, latest: &Run) -> Result<()> {
        let beyond = |among: &str| {
            format!("id IN (SELECT id FROM runs WHERE NOT is_live AND {among} ORDER BY rowid DESC LIMIT -1 OFFSET ?1)")
        };
        let own = params![ENDED_OF_A_KIND, latest.connection, latest.kind.to_string()];
        let old =
            [self.select(&beyond("connection = ?2 AND kind = ?3"), own)?, self.select(&beyond("1"), [ENDED_IN_ALL])?];
        old.iter().flatten().try_for_each(|run| self.delete(run))
    }

    fn delete(&self, run: &Run) -> Result<()> {
        self.database.execute("DELETE FROM runs WHERE id = ?1", [&run.id]).map_err(failed)?;
        folder::remove(&run.folder);
        Ok(())
    }
}
