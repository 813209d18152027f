//! All that the gate decides from, read at one moment, and the settings among it.

use std::collections::BTreeMap;

use superagent_core::Project;

use crate::db::Statement;
use crate::value::Row;
use crate::{Connection, Pass, Result, Store, Upstream, connections, passes, projects, services, upstreams};

#[derive(Debug)]
pub struct Snapshot {
    pub revision: i64,
    pub settings: BTreeMap<String, String>,
    pub blocklist: Vec<String>,
    pub projects: Vec<Project>,
    /// Oldest first.
    pub upstreams: Vec<Upstream>,
    /// Revoked ones too, oldest first.
    pub connections: Vec<Connection>,
    /// Expired ones too.
    pub passes: Vec<Pass>,
}

const REVISION: &str = "SELECT revision FROM policy";
const KEY_MARK: &str = "key mark";

impl Store {
    /// Differs from a snapshot's as soon as any process has changed something in it.
    pub async fn revision(&self) -> Result<i64> {
        self.db.look_up(sql!(REVISION)).await?.unwrap_or_default().take()
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        let [mut revision, settings, blocklist, projects, connections, grants, services, upstreams, passes] = self
            .db
            .read([
                sql!(REVISION),
                sql!("SELECT name, value FROM settings"),
                sql!("SELECT path FROM blocklist ORDER BY path"),
                sql!(projects::SELECT),
                sql!(connections::SELECT),
                sql!(connections::SELECT_GRANTS),
                sql!(services::SELECT),
                sql!(upstreams::SELECT),
                sql!(passes::SELECT),
            ])
            .await?;
        Ok(Snapshot {
            revision: revision.pop().unwrap_or_default().take()?,
            settings: settings.into_iter().map(|mut row| Ok((row.take()?, row.take()?))).collect::<Result<_>>()?,
            blocklist: blocklist.into_iter().map(|mut row| row.take()).collect::<Result<_>>()?,
            projects: projects.into_iter().map(projects::from_row).collect::<Result<_>>()?,
            connections: connections::from_rows(connections, grants, services)?,
            passes: passes.into_iter().map(passes::from_row).collect::<Result<_>>()?,
            upstreams: upstreams.into_iter().map(|mut row| upstreams::from_row(&mut row)).collect::<Result<_>>()?,
        })
    }

    pub async fn set_setting(&self, name: &str, value: &str) -> Result<()> {
        self.change([set_setting(name, value)]).await.map(drop)
    }

    /// What stands for the secret that this store's tokens are signed and its credentials encrypted under.
    pub async fn key_mark(&self) -> Result<Option<String>> {
        let row = self.db.look_up(sql!("SELECT value FROM settings WHERE name = ?1", KEY_MARK)).await?;
        row.map(|mut row| row.take()).transpose()
    }

    /// The first to claim one sets it. Says whether it is `mark`.
    pub async fn claim_key_mark(&self, mark: &str) -> Result<bool> {
        if let Some(set) = self.key_mark().await? {
            return Ok(set == mark);
        }
        self.db.write([sql!("INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO NOTHING", KEY_MARK, mark)]).await?;
        Ok(self.key_mark().await?.is_some_and(|set| set == mark))
    }

    pub async fn set_key_mark(&self, mark: &str) -> Result<()> {
        self.set_setting(KEY_MARK, mark).await
    }

    pub async fn block(&self, path: &str) -> Result<()> {
        self.change([block(path)]).await.map(drop)
    }

    pub async fn unblock(&self, paths: &[String]) -> Result<()> {
        self.change(paths.iter().map(|path| sql!("DELETE FROM blocklist WHERE path = ?1", path))).await.map(drop)
    }

    /// Adds what another program's file held, with the setting `marker` to say so. What is already
    /// here wins. Fails with [`crate::Error::Conflict`] if the marker is set, so that it happens once.
    pub async fn import(
        &self,
        marker: &str,
        projects: &[Project],
        blocked: &[String],
        settings: &[(&str, String)],
    ) -> Result<()> {
        let statements =
            [sql!("INSERT INTO settings VALUES (?1, 'done')", marker)]
                .into_iter()
                .chain(projects.iter().map(projects::insert_if_new))
                .chain(blocked.iter().map(|path| block(path)))
                .chain(settings.iter().map(|(name, value)| {
                    sql!("INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO NOTHING", name, value)
                }));
        self.change(statements).await.map(drop)
    }

    /// Writes something that is in the snapshot.
    pub(crate) fn change(
        &self,
        statements: impl IntoIterator<Item = Statement>,
    ) -> impl Future<Output = Result<Vec<Row>>> + Send {
        let statements: Vec<_> =
            statements.into_iter().chain([sql!("UPDATE policy SET revision = revision + 1")]).collect();
        self.db.write(statements)
    }
}

fn set_setting(name: &str, value: &str) -> Statement {
    sql!("INSERT INTO settings VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2", name, value)
}

fn block(path: &str) -> Statement {
    sql!("INSERT INTO blocklist VALUES (?1) ON CONFLICT DO NOTHING", path)
}
