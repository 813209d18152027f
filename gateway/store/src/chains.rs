//! Workspace chains, and which one each connection works in.

use serde::{Deserialize, Serialize};

use crate::value::Row;
use crate::{Error, Result, Store};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    pub id: String,
    /// Who made it.
    pub connection: String,
    pub name: String,
    pub description: Option<String>,
    pub primary_node: String,
    pub nodes: Vec<ChainNode>,
    pub revision: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChainNode {
    pub id: String,
    pub label: String,
    pub project: String,
    /// Where in the project its work starts. Empty for the root.
    pub folder: String,
    pub role: String,
    pub depends_on: Vec<String>,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActiveChain {
    pub chain: String,
    /// `None` for the chain's primary node.
    pub node: Option<String>,
}

fn from_row(mut row: Row) -> Result<Chain> {
    Ok(Chain {
        id: row.take()?,
        connection: row.take()?,
        name: row.take()?,
        description: row.take()?,
        primary_node: row.take()?,
        nodes: row.take()?,
        revision: row.take()?,
    })
}

impl Store {
    /// Everyone's chains, and the one that `connection` has active.
    pub async fn chains(&self, connection: &str) -> Result<(Vec<Chain>, Option<ActiveChain>)> {
        let [chains, mut active] = self
            .db
            .read([
                sql!("SELECT id, connection, name, description, primary_node, nodes, revision FROM chains ORDER BY id"),
                sql!("SELECT chain, node FROM active_chains WHERE connection = ?1", connection),
            ])
            .await?;
        let active = active.pop().map(|mut row| Ok(ActiveChain { chain: row.take()?, node: row.take()? }));
        Ok((chains.into_iter().map(from_row).collect::<Result<_>>()?, active.transpose()?))
    }

    /// It becomes its maker's active chain if they have none. Fails with [`Error::Conflict`] if the
    /// id is taken, or they have `most` already.
    pub async fn add_chain(&self, chain: &Chain, most: i64) -> Result<()> {
        let Chain { id, connection, name, description, primary_node, nodes, .. } = chain;
        let insert = sql!(
            "INSERT INTO chains SELECT ?1, ?2, ?3, ?4, ?5, ?6, 0
                WHERE (SELECT COUNT(*) FROM chains WHERE connection = ?2) < ?7 RETURNING id",
            id,
            connection,
            name,
            description,
            primary_node,
            nodes,
            most
        );
        let activate = sql!(
            "INSERT INTO active_chains SELECT connection, id, NULL FROM chains WHERE id = ?1 AND connection = ?2
                ON CONFLICT DO NOTHING",
            id,
            connection
        );
        if self.db.write([insert, activate]).await?.is_empty() { Err(Error::Conflict) } else { Ok(()) }
    }

    /// Fails with [`Error::Conflict`] if the chain has changed since it was read.
    pub async fn update_chain(&self, chain: &Chain) -> Result<()> {
        let Chain { id, connection, name, description, primary_node, nodes, revision } = chain;
        let update = sql!(
            "UPDATE chains SET name = ?3, description = ?4, primary_node = ?5, nodes = ?6, revision = revision + 1
                WHERE id = ?1 AND connection = ?2 AND revision = ?7 RETURNING id",
            id,
            connection,
            name,
            description,
            primary_node,
            nodes,
            revision
        );
        if self.db.write([update]).await?.is_empty() { Err(Error::Conflict) } else { Ok(()) }
    }

    pub async fn remove_chain(&self, Chain { id, connection, .. }: &Chain) -> Result<()> {
        self.db.write([sql!("DELETE FROM chains WHERE id = ?1 AND connection = ?2", id, connection)]).await.map(drop)
    }

    pub async fn set_active_chain(&self, connection: &str, active: Option<ActiveChain>) -> Result<()> {
        let clear = sql!("DELETE FROM active_chains WHERE connection = ?1", connection);
        let set = active.map(|it| sql!("INSERT INTO active_chains VALUES (?1, ?2, ?3)", connection, it.chain, it.node));
        self.db.write([clear].into_iter().chain(set)).await.map(drop)
    }
}
