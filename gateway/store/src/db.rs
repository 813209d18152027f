//! Running statements, on whichever database holds the store.

use std::borrow::Cow;

use crate::Result;
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::value::{Row, Value};

/// A statement and its parameters, which are `?1`, `?2` and so on in the text.
macro_rules! sql {
    ($text:expr $(, $parameter:expr)* $(,)?) => {
        $crate::db::Statement {
            text: $text.into(),
            parameters: vec![$($crate::value::ToValue::to_value(&$parameter)),*],
        }
    };
}

pub(crate) struct Statement {
    pub text: Cow<'static, str>,
    pub parameters: Vec<Value>,
}

/// All writes to one table must choose the same, since on PostgreSQL only those take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Survives {
    /// The end of this process. On SQLite, no disk flush is waited for.
    Crash,
    PowerLoss,
}

#[derive(Clone)]
pub(crate) enum Db {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Db {
    /// Reads at most one row by its key.
    pub async fn look_up(&self, statement: Statement) -> Result<Option<Row>> {
        match self {
            Self::Sqlite(db) => db.look_up(&statement),
            // Boxed, to keep small the future that every call holds.
            Self::Postgres(db) => Box::pin(db.look_up(statement)).await,
        }
    }

    /// Runs queries that all see the same moment.
    pub async fn read<const N: usize>(&self, statements: [Statement; N]) -> Result<[Vec<Row>; N]> {
        match self {
            Self::Sqlite(db) => db.read(statements).await,
            Self::Postgres(db) => {
                let mut results = db.read(statements.into()).await?.into_iter();
                Ok(std::array::from_fn(|_| results.next().unwrap_or_default()))
            }
        }
    }

    /// Runs all of `statements` or none, and gives the rows that they return. Writers take turns.
    pub async fn write(&self, statements: impl IntoIterator<Item = Statement>) -> Result<Vec<Row>> {
        self.write_surviving(Survives::PowerLoss, statements.into_iter().collect()).await
    }

    pub async fn write_surviving(&self, survives: Survives, statements: Vec<Statement>) -> Result<Vec<Row>> {
        match self {
            Self::Sqlite(db) => db.write(survives, statements).await,
            Self::Postgres(db) => db.write(survives, statements).await,
        }
    }
}
