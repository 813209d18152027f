//! Plans and checklists, kept in the state folder so that `planning` reaches no file of the project.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};
use superagent_core::{Call, Code, Result, ToolError};

use super::tasks::Task;
use crate::Workspaces;
use crate::database::{Database, failed};

/// A plan and its checklist fit in one reply together.
const PLAN_BYTES: usize = 32 << 10;
const CHECKLIST_BYTES: usize = 24 << 10;
const SESSIONS_PER_PROJECT: i64 = 100;
const SESSION_ID_BYTES: usize = 200;
const MIGRATIONS: [&str; 1] = ["CREATE TABLE boards (
    project TEXT NOT NULL, session TEXT NOT NULL, plan TEXT NOT NULL, tasks TEXT NOT NULL, PRIMARY KEY (project, session)
)"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct Board {
    pub plan: String,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    Changes,
    Nothing,
}

/// Runs `change` on the call's board in one transaction, and gives the board as it is afterwards.
pub(super) async fn update(
    workspaces: &Workspaces,
    call: &Call,
    session: Option<&str>,
    keep: Keep,
    change: impl FnOnce(&mut Board) -> Result<()> + Send + 'static,
) -> Result<Board> {
    let session = session.unwrap_or_default().to_owned();
    if session.len() > SESSION_ID_BYTES {
        return Err(Code::TooLarge.because(format!("`sessionId` is over {SESSION_ID_BYTES} bytes. Use a short one.")));
    }
    // An id may later name another folder, whose clients have no business with this one's plan.
    let project = call.permit()?.project();
    let project = format!("{} {}", project.id, project.location());
    let work = move |database: &Connection| {
        let before = load(database, &project, &session)?;
        let mut board = before.clone();
        change(&mut board)?;
        if board != before {
            let tasks = within_limits(&board)?;
            if keep == Keep::Changes {
                save(database, &project, &session, &board.plan, &tasks)?;
            }
        }
        Ok(board)
    };
    workspaces.plans.update(work).await
}

pub(crate) fn database(folder: &Path) -> Database {
    Database::new(folder.join("plans.db"), &MIGRATIONS)
}

fn load(database: &Connection, project: &str, session: &str) -> Result<Board> {
    let select = "SELECT plan, tasks FROM boards WHERE project = ?1 AND session = ?2";
    let row = database.query_row(select, [project, session], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)));
    let Some((plan, tasks)) = row.optional().map_err(failed)? else { return Ok(Board::default()) };
    Ok(Board { plan, tasks: serde_json::from_str(&tasks).map_err(ToolError::internal)? })
}

/// Gives the checklist as it is stored.
fn within_limits(board: &Board) -> Result<String> {
    let tasks = serde_json::to_string(&board.tasks).map_err(ToolError::internal)?;
    if board.plan.len() > PLAN_BYTES || tasks.len() > CHECKLIST_BYTES {
        return Err(Code::TooLarge.because(format!(
            "A plan may have {} KiB and a checklist {} KiB. Shorten it, or remove finished tasks.",
            PLAN_BYTES >> 10,
            CHECKLIST_BYTES >> 10
        )));
    }
    Ok(tasks)
}

fn save(database: &Connection, project: &str, session: &str, plan: &str, tasks: &str) -> Result<()> {
    // Replacing a row gives it a new rowid, so the rowids order the boards by their last change.
    let put = "INSERT OR REPLACE INTO boards VALUES (?1, ?2, ?3, ?4)";
    database.execute(put, [project, session, plan, tasks]).map_err(failed)?;
    let prune = "DELETE FROM boards WHERE rowid IN
        (SELECT rowid FROM boards WHERE project = ?1 AND session != '' ORDER BY rowid DESC LIMIT -1 OFFSET ?2)";
    database.execute(prune, params![project, SESSIONS_PER_PROJECT]).map(drop).map_err(failed)
}
