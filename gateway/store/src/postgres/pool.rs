//! A bounded number of sessions, made when they are needed and dropped when they fail.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::session::{Connector, Fault, Session, within};
use crate::db::Statement;
use crate::value::Row;

pub(super) struct Pool {
    pub connector: Arc<Connector>,
    seats: Semaphore,
    idle: Mutex<Vec<Session>>,
    limit: Duration,
}

impl Pool {
    pub fn new(connector: Arc<Connector>, size: usize, limit: Duration) -> Self {
        Self { connector, seats: Semaphore::new(size), idle: Mutex::default(), limit }
    }

    pub fn keep(&self, session: Session) {
        self.idle.lock().push(session);
    }

    /// Nothing is tried twice: a commit whose answer was lost may have happened.
    pub async fn run(&self, begin: Option<&str>, statements: &[Statement]) -> Result<Vec<Vec<Row>>, Fault> {
        let outcome = within(self.limit, async {
            let _seat = self.seats.acquire().await;
            let mut session = match self.take() {
                Some(session) => session,
                None => self.connector.connect().await?,
            };
            let outcome = match begin {
                Some(begin) => session.transact(begin, statements).await,
                None => session.run(statements).await,
            };
            if matches!(outcome, Ok(_) | Err(Fault::Conflict)) {
                self.keep(session);
            }
            outcome
        })
        .await;
        // The others probably lead to the same dead server, and each would fail a call to show it.
        if matches!(outcome, Err(Fault::Other(_))) {
            self.idle.lock().clear();
        }
        outcome
    }

    fn take(&self) -> Option<Session> {
        let mut idle = self.idle.lock();
        std::iter::from_fn(|| idle.pop()).find(|session| !session.client.is_closed())
    }
}
