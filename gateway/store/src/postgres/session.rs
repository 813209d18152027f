//! One connection to the database.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::{try_join_all, try_join3};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};
use tokio_util::task::AbortOnDropHandle;

use super::dialect::{self, Column, Parameter};
use super::tls::Tls;
use super::{Address, TRANSACTION_TIME, unavailable};
use crate::db::Statement;
use crate::migrate::MIGRATIONS;
use crate::value::Row;
use crate::{Error, Result};

/// For each host, so that a second one gets its turn within a look-up's time.
const CONNECT_TIME: Duration = Duration::from_secs(2);
const KEEPALIVE: Duration = Duration::from_secs(30);
/// After this the database ends the transaction of a replica that froze, and with it the writers' lock.
const STALL_TIME: Duration = Duration::from_secs(5);

pub(super) enum Fault {
    Conflict,
    TooNew(usize),
    Other(String),
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(said), _) if [SqlState::UNIQUE_VIOLATION, SqlState::FOREIGN_KEY_VIOLATION].contains(said.code()) => {
                Self::Conflict
            }
            // Without its detail, which quotes rows.
            (Some(said), _) => Self::Other(said.message().to_owned()),
            (None, Some(cause)) => Self::Other(format!("{error}: {cause}")),
            (None, None) => Self::Other(error.to_string()),
        }
    }
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Err(Fault::Other(format!("it did not answer within {} s", limit.as_secs())));
    tokio::time::timeout(limit, work).await.unwrap_or_else(late)
}

pub(super) struct Connector {
    address: Address,
    config: Config,
    tls: Option<Tls>,
}

impl Connector {
    pub fn new(address: &Address) -> Result<Self> {
        let mut config = address.config.clone();
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.application_name(config.get_application_name().unwrap_or("superagent").to_owned());
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        let tls = (config.get_ssl_mode() != SslMode::Disable).then(|| Tls::trusting(address.roots.as_deref()));
        let tls = tls.transpose().map_err(|cause| unavailable(address, cause))?;
        Ok(Self { address: address.clone(), config, tls })
    }

    pub async fn connect(&self) -> Result<Session, Fault> {
        let (client, driver) = match &self.tls {
            Some(tls) => self.config.connect(tls.clone()).await.map(|(client, io)| (client, tokio::spawn(io)))?,
            None => self.config.connect(NoTls).await.map(|(client, io)| (client, tokio::spawn(io)))?,
        };
        let session = Session { client, prepared: HashMap::new(), _driver: AbortOnDropHandle::new(driver) };
        let limits = format!(
            "SET statement_timeout = {}; SET idle_in_transaction_session_timeout = {}",
            TRANSACTION_TIME.as_millis(),
            STALL_TIME.as_millis()
        );
        session.client.batch_execute(&limits).await?;
        Ok(session)
    }

    pub fn explain(&self, fault: Fault) -> Error {
        match fault {
            Fault::Conflict => Error::Conflict,
            Fault::TooNew(found) => Error::TooNew { store: self.address.to_string(), found, known: MIGRATIONS.len() },
            Fault::Other(cause) => unavailable(&self.address, cause),
        }
    }
}

/// Dropping it closes its socket, which rolls back what it had begun.
pub(super) struct Session {
    pub client: Client,
    /// By their text, of which the program has a fixed number.
    prepared: HashMap<Cow<'static, str>, tokio_postgres::Statement>,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

fn select_format() -> Statement {
    sql!("SELECT format FROM superagent_format")
}

fn known_format(mut rows: Vec<Row>) -> Result<usize, Fault> {
    let found = rows.pop().and_then(|mut row| row.take::<i64>().ok()?.try_into().ok());
    match found.ok_or_else(|| Fault::Other("its table superagent_format is damaged".to_owned()))? {
        found if found > MIGRATIONS.len() => Err(Fault::TooNew(found)),
        found => Ok(found),
    }
}

impl Session {
    /// Fails if it is a newer release's.
    pub async fn format(&mut self) -> Result<usize, Fault> {
        known_format(self.run(&[select_format()]).await?.pop().unwrap_or_default())
    }

    pub async fn run(&mut self, statements: &[Statement]) -> Result<Vec<Vec<Row>>, Fault> {
        self.prepare(statements).await?;
        try_join_all(statements.iter().map(|statement| self.rows(statement))).await
    }

    /// Two round trips, however many statements: a request is sent when it is first polled, and they
    /// are polled in order. The format is checked each time, since another replica may have migrated.
    pub async fn transact(&mut self, begin: &str, statements: &[Statement]) -> Result<Vec<Vec<Row>>, Fault> {
        let format = [select_format()];
        self.prepare(&format).await?;
        self.prepare(statements).await?;
        let outcome = try_join3(
            async { Ok(self.client.batch_execute(begin).await?) },
            async { known_format(self.rows(&format[0]).await?) },
            try_join_all(statements.iter().map(|statement| self.rows(statement))),
        )
        .await;
        match outcome {
            Ok((_, _, results)) => self.client.batch_execute("COMMIT").await.map(|()| results).map_err(Fault::from),
            Err(Fault::Conflict) => {
                Err(self.client.batch_execute("ROLLBACK").await.map_or_else(Fault::from, |()| Fault::Conflict))
            }
            Err(fault) => Err(fault),
        }
    }

    async fn prepare(&mut self, statements: &[Statement]) -> Result<(), Fault> {
        for Statement { text, parameters } in statements {
            if !self.prepared.contains_key(text) {
                let types: Vec<_> = parameters.iter().map(dialect::type_of).collect();
                let prepared = self.client.prepare_typed(&dialect::statement(text), &types).await?;
                self.prepared.insert(text.clone(), prepared);
            }
        }
        Ok(())
    }

    async fn rows(&self, Statement { text, parameters }: &Statement) -> Result<Vec<Row>, Fault> {
        let parameters: Vec<_> = parameters.iter().map(Parameter).collect();
        let rows: Vec<_> = self.client.query_raw(&self.prepared[text], parameters).await?.try_collect().await?;
        let values = |row: &tokio_postgres::Row| -> Result<Vec<_>, Fault> {
            (0..row.len()).map(|column| Ok(row.try_get::<_, Column>(column)?.0)).collect()
        };
        rows.iter().map(|row| values(row).map(Row::new)).collect()
    }
}
