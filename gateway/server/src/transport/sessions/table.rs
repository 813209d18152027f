//! The open sessions: whose each is, and which one goes when there are too many.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::session::{Activity, Session};

const FOR_EACH_CONNECTION: usize = 32;
const IN_ALL: usize = 512;
const IDLE_TIME: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct Table(HashMap<String, Arc<Session>>);

impl Table {
    pub fn find(&self, id: &str, connection: &str) -> Option<Arc<Session>> {
        self.0.get(id).filter(|session| session.connection == connection && !session.ended.is_cancelled()).cloned()
    }

    pub fn connections(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|session| session.connection.as_str())
    }

    /// Ends the longest idle session if that makes room. One with a call running never goes.
    pub fn admit(&mut self, new: Arc<Session>) -> bool {
        self.expire(Instant::now());
        let is_own = |session: &Session| session.connection == new.connection;
        let has_its_share = self.0.values().filter(|session| is_own(session)).count() >= FOR_EACH_CONNECTION;
        if has_its_share || self.0.len() >= IN_ALL {
            let candidates = self.0.values().filter(|session| !has_its_share || is_own(session));
            match candidates.map(|session| (session.activity(), session.id.clone())).min() {
                None | Some((Activity::Calling, _)) => return false,
                Some((_, id)) => self.end_where(|session| session.id == id),
            }
        }
        self.0.insert(new.id.clone(), new);
        true
    }

    pub fn expire(&mut self, now: Instant) {
        self.end_where(|session| matches!(session.activity(), Activity::IdleSince(then) if now >= then + IDLE_TIME));
    }

    /// Also forgets those that have ended by themselves.
    pub fn end_where(&mut self, is_due: impl Fn(&Session) -> bool) {
        self.0.values().filter(|session| is_due(session)).for_each(|session| session.end());
        self.0.retain(|_, session| !session.ended.is_cancelled());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(table: &mut Table, connection: &str) -> Option<Arc<Session>> {
        let (session, _) = Session::new(connection.to_owned()).unwrap();
        table.admit(Arc::clone(&session)).then_some(session)
    }

    fn call(session: &Arc<Session>) -> impl Sized + use<> {
        session.expect(&serde_json::from_str(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#).unwrap()).unwrap()
    }

    fn ended(sessions: &[Arc<Session>]) -> Vec<usize> {
        (0..sessions.len()).filter(|&index| sessions[index].ended.is_cancelled()).collect()
    }

    #[test]
    fn only_a_session_with_nothing_open_expires() {
        let mut table = Table::default();
        let sessions = ["a", "a", "a"].map(|connection| open(&mut table, connection).unwrap());
        let held = (sessions[1].listen(), call(&sessions[2]));
        table.expire(Instant::now() + IDLE_TIME / 2);
        assert!(ended(&sessions).is_empty());
        table.expire(Instant::now() + IDLE_TIME);
        assert_eq!(ended(&sessions), [0]);
        drop(held);
        table.expire(Instant::now() + IDLE_TIME);
        assert_eq!(ended(&sessions), [0, 1, 2]);
        assert_eq!(table.connections().count(), 0);
    }

    #[test]
    fn a_full_table_gives_up_an_idle_session_then_a_listening_one_and_never_a_call() {
        let mut table = Table::default();
        let sessions: Vec<_> = (0..IN_ALL).map(|number| open(&mut table, &number.to_string()).unwrap()).collect();
        let _listening = sessions[0].listen();
        let mut calls: Vec<_> = sessions[2..].iter().map(call).collect();
        calls.push(call(&open(&mut table, "new").unwrap()));
        assert_eq!(ended(&sessions), [1]);
        calls.push(call(&open(&mut table, "new").unwrap()));
        assert_eq!(ended(&sessions), [0, 1]);
        assert!(open(&mut table, "new").is_none());
    }
}
