//! Asking to join a claimed tab, and its owner's answer.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, ToolError};

use super::claim::{Claim, Member};
use super::seat::{Caller, MEMBER_TERM, Role, Seat};

pub const REQUEST_TERM: Millis = 120_000;
pub const MEMBERS_PER_TAB: usize = 16;
const REQUESTS_PER_TAB: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    Approved,
    Denied,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub asker: Seat,
    pub role: Role,
    pub status: Status,
    pub expires_at: Millis,
}

impl Request {
    pub fn view(&self, target: &str) -> Value {
        json!({
            "status": self.status,
            "requestId": self.id,
            "targetId": target,
            "agentId": self.asker.agent,
            "role": self.role,
            "expiresAt": self.expires_at,
        })
    }
}

pub fn unknown_request() -> ToolError {
    Code::NotFound.because("There is no such request, or it has expired. The asker can send request_attach again.")
}

impl Claim {
    /// A connection has one request on a tab. Asking for another role replaces it, under a new id, so that
    /// an approval is always of what the owner saw.
    pub fn ask(&mut self, caller: &Caller, role: Role, id: String) -> Result<Request> {
        if self.owner.is_named_by(caller) {
            return Err(Code::InvalidArguments.because("You own this tab, so there is nothing to ask for. Use it."));
        }
        if !self.takes_requests {
            return Err(Code::CapabilityDenied.because("The tab's owner takes no requests. Use another tab."));
        }
        let is_repeat = |it: &&Request| it.asker.is_named_by(caller) && (it.role, it.status) == (role, Status::Pending);
        if let Some(repeated) = self.requests.iter().find(is_repeat) {
            return Ok(repeated.clone());
        }
        self.requests.retain(|request| request.asker.connection != caller.connection);
        if self.requests.len() >= REQUESTS_PER_TAB {
            return Err(Code::ServerBusy.because(format!("This tab has {REQUESTS_PER_TAB} requests. Try again later.")));
        }
        let asker = Seat::new(caller, None, MEMBER_TERM);
        let request = Request { id, asker, role, status: Status::Pending, expires_at: caller.now + REQUEST_TERM };
        self.requests.push(request.clone());
        self.note("requested", caller.agent(), caller.now);
        Ok(request)
    }

    /// `at_most` lowers the role that was asked for.
    pub fn answer(&mut self, caller: &Caller, id: &str, status: Status, at_most: Option<Role>) -> Result<Request> {
        self.allow_owner(caller)?;
        let is_open = |request: &&mut Request| request.id == id && request.status == Status::Pending;
        let request = self.requests.iter_mut().find(is_open).ok_or_else(unknown_request)?;
        if status == Status::Approved {
            let Seat { connection, agent, .. } = &request.asker;
            self.members.retain(|Member { seat, .. }| (&seat.connection, &seat.agent) != (connection, agent));
            if self.members.len() >= MEMBERS_PER_TAB {
                return Err(
                    Code::TooLarge.because(format!("The tab has {MEMBERS_PER_TAB} members. Let one leave first."))
                );
            }
            request.role = request.role.min(at_most.unwrap_or(request.role));
            let seat = Seat { expires_at: caller.now + MEMBER_TERM, ..request.asker.clone() };
            self.members.push(Member { seat, role: request.role });
            self.is_shared = true;
        }
        (request.status, request.expires_at) = (status, caller.now + REQUEST_TERM);
        let request = request.clone();
        let kind = if status == Status::Approved { "approved" } else { "denied" };
        self.note(kind, request.asker.agent.clone(), caller.now);
        Ok(request)
    }

    pub fn share(&mut self, caller: &Caller, enabled: bool) -> Result<()> {
        self.allow_owner(caller)?;
        (self.is_shared, self.takes_requests) = (enabled, enabled);
        if !enabled {
            self.members.clear();
            self.requests.iter_mut().for_each(|request| request.status = Status::Denied);
        }
        self.note(if enabled { "shared" } else { "unshared" }, self.owner.agent.clone(), caller.now);
        Ok(())
    }

    pub fn leave(&mut self, caller: &Caller) -> Result<()> {
        if self.member(caller).is_none() {
            return Err(Code::NotFound.because("You are no member of this tab. Its owner ends the claim with release."));
        }
        self.members.retain(|member| !member.seat.is_held_by(caller));
        self.requests.retain(|request| !request.asker.is_held_by(caller));
        self.note("left", caller.agent(), caller.now);
        Ok(())
    }
}
