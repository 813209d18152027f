//! The line for one tab: by priority, then by arrival, one command at a time.

use serde::{Deserialize, Serialize};
use superagent_core::{Code, Millis, Result};

pub const PLACES: usize = 128;
/// A process that is suspended keeps its locks, so places also end by the clock.
pub const LONGEST_TURN: Millis = 3 * 60_000;
/// One that has waited this long is no longer overtaken.
const FIRM_AFTER: Millis = 2_000;
const GRACE: Millis = 5_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// The lock that its command holds.
    name: String,
    priority: u8,
    joined_at: Millis,
    expires_at: Millis,
    is_running: bool,
}

impl Ticket {
    pub fn new(name: &str, priority: u8, now: Millis, wait: Millis) -> Self {
        Self { name: name.to_owned(), priority, joined_at: now, expires_at: now + wait + GRACE, is_running: false }
    }
}

/// In the order of service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queue(Vec<Ticket>);

impl Queue {
    pub fn join(&mut self, ticket: Ticket, is_held: impl Fn(&str) -> bool) -> Result<()> {
        if self.prune(is_held) >= PLACES {
            return Err(
                Code::ServerBusy.because(format!("{PLACES} commands are in line for this tab. Try again later."))
            );
        }
        let stays_ahead = |other: &Ticket| {
            other.is_running || other.priority <= ticket.priority || other.joined_at + FIRM_AFTER <= ticket.joined_at
        };
        let place = self.0.iter().rposition(stays_ahead).map_or(0, |last| last + 1);
        self.0.insert(place, ticket);
        Ok(())
    }

    /// Starts the turn of `name` if nobody is ahead of it.
    pub fn start(&mut self, name: &str, now: Millis, is_held: impl Fn(&str) -> bool) -> bool {
        let gone = self.0.iter().take_while(|ahead| ahead.name != name && !is_held(&ahead.name)).count();
        self.0.drain(..gone);
        let Some(first) = self.0.first_mut().filter(|first| first.name == name) else { return false };
        (first.is_running, first.expires_at) = (true, now + LONGEST_TURN);
        true
    }

    /// Frees the places of commands that have ended, and counts the rest.
    pub fn prune(&mut self, is_held: impl Fn(&str) -> bool) -> usize {
        self.0.retain(|ticket| is_held(&ticket.name));
        self.0.len()
    }

    /// Frees the places whose time is up, and counts the rest.
    pub fn expire(&mut self, now: Millis) -> usize {
        self.0.retain(|ticket| now < ticket.expires_at);
        self.0.len()
    }
}
