//! Other MCP servers. What they offer can be megabytes, so a snapshot leaves it out.

use serde::{Deserialize, Serialize};
use superagent_core::Service;

use crate::value::Row;
use crate::{Error, Result, Store};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub name: String,
    /// Differs after any change to it, also from that of an earlier one with its name.
    pub version: i64,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// Its tools and prompts are named `NAME_tool`.
    pub prefix: bool,
    /// A tool that it calls read-only is safe.
    pub trust_annotations: bool,
    /// It may ask the calling client for input, sampling and roots.
    pub interactive: bool,
}

/// An upstream with its encrypted transport and its items' JSON.
pub struct StoredUpstream {
    pub upstream: Upstream,
    pub transport: String,
    pub items: String,
}

pub(crate) const SELECT: &str = "SELECT name, version, settings FROM upstreams ORDER BY added";

pub(crate) fn from_row(row: &mut Row) -> Result<Upstream> {
    Ok(Upstream { name: row.take()?, version: row.take()?, settings: row.take()? })
}

impl Store {
    pub async fn upstream(&self, name: &str) -> Result<Option<StoredUpstream>> {
        let [mut rows] = self
            .db
            .read([sql!("SELECT name, version, settings, transport, items FROM upstreams WHERE name = ?1", name)])
            .await?;
        let read =
            |mut row| Ok(StoredUpstream { upstream: from_row(&mut row)?, transport: row.take()?, items: row.take()? });
        rows.pop().map(read).transpose()
    }

    /// Fails with [`Error::Conflict`] if the name is taken. No grant on an earlier one carries over.
    pub async fn add_upstream(&self, name: &str, settings: Settings, transport: &str, items: &str) -> Result<()> {
        let insert = sql!(
            "INSERT INTO upstreams SELECT ?1, revision + 1, revision + 1, ?2, ?3, ?4 FROM policy",
            name,
            settings,
            transport,
            items
        );
        self.change([insert, end_grants(name)]).await.map(drop)
    }

    /// Fails with [`Error::Conflict`] unless it is still at `upstream.version`.
    pub async fn update_upstream(&self, upstream: &Upstream, items: &str) -> Result<()> {
        let update = sql!(
            "UPDATE upstreams SET version = (SELECT revision + 1 FROM policy), settings = ?3, items = ?4
             WHERE name = ?1 AND version = ?2 RETURNING name",
            upstream.name,
            upstream.version,
            upstream.settings,
            items
        );
        if self.change([update]).await?.is_empty() { Err(Error::Conflict) } else { Ok(()) }
    }

    pub async fn remove_upstream(&self, name: &str) -> Result<()> {
        self.change([sql!("DELETE FROM upstreams WHERE name = ?1", name), end_grants(name)]).await.map(drop)
    }
}

fn end_grants(name: &str) -> crate::db::Statement {
    sql!("DELETE FROM service_grants WHERE service = ?1", Service::Upstream(name.to_owned()))
}
