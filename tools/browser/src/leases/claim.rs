//! One claimed tab: its owner, its members and what has happened on it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, ToolError, text};

use super::Use;
use super::seat::{Caller, MEMBER_TERM, OWNER_TERM, Role, Seat};
use super::sharing::Request;

const EVENTS_KEPT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub target: String,
    /// Of the page's address when it was claimed. An address may hold a secret.
    pub url_hash: String,
    pub owner: Seat,
    pub claimed_at: Millis,
    pub generation: u64,
    /// Counts the commands that may have changed the page.
    pub revision: u64,
    pub is_shared: bool,
    pub takes_requests: bool,
    pub members: Vec<Member>,
    pub requests: Vec<Request>,
    pub events: VecDeque<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub seat: Seat,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub cursor: u64,
    pub kind: String,
    pub agent_id: String,
    pub revision: u64,
    pub at: Millis,
}

impl Claim {
    pub fn new(target: &str, url_hash: String, owner: Seat, generation: u64, now: Millis) -> Self {
        let agent = owner.agent.clone();
        let mut claim = Self {
            target: target.to_owned(),
            url_hash,
            owner,
            claimed_at: now,
            generation,
            revision: 0,
            is_shared: false,
            takes_requests: true,
            members: Vec::new(),
            requests: Vec::new(),
            events: VecDeque::new(),
        };
        claim.note("claimed", agent, now);
        claim
    }

    pub fn cursor(&self) -> u64 {
        self.events.back().map_or(0, |event| event.cursor)
    }

    pub fn note(&mut self, kind: &str, agent_id: String, at: Millis) {
        let event = Event { cursor: self.cursor() + 1, kind: kind.to_owned(), agent_id, revision: self.revision, at };
        if self.events.len() == EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }

    pub fn expire(&mut self, now: Millis) {
        self.requests.retain(|request| now < request.expires_at);
        let lapsed: Vec<_> = self.members.extract_if(.., |member| member.seat.expires_at <= now).collect();
        for Member { seat, .. } in lapsed {
            self.note("expired", seat.agent, seat.expires_at);
        }
    }

    pub fn member(&self, caller: &Caller) -> Option<&Member> {
        self.members.iter().find(|member| member.seat.is_held_by(caller))
    }

    pub fn allow(&self, caller: &Caller, purpose: Use) -> Result<()> {
        match self.member(caller) {
            _ if self.owner.is_held_by(caller) => Ok(()),
            Some(Member { role: Role::Observer, .. }) if purpose == Use::Act => Err(Code::CapabilityDenied.because(
                "An observer can only read this tab. Ask for the role contributor with superagent_browser_gateway's request_attach.",
            )),
            Some(_) => Ok(()),
            None => Err(self.refusal(caller)),
        }
    }

    pub fn allow_owner(&self, caller: &Caller) -> Result<()> {
        if self.owner.is_held_by(caller) {
            return Ok(());
        }
        let owner = text::quote(&self.owner.agent);
        Err(Code::CapabilityDenied.because(format!(
            "Only the tab's owner, {owner}, can do that. If that is you, give the sessionToken from claim_target."
        )))
    }

    pub fn refusal(&self, caller: &Caller) -> ToolError {
        let owner = text::quote(&self.owner.agent);
        let seconds = (self.owner.expires_at - caller.now) / 1000;
        Code::CapabilityDenied.because(match caller.token_hash {
            Some(_) => format!(
                "That sessionToken does not open this tab, which {owner} has claimed. Use the latest token, with the agentId and connection that it was given to."
            ),
            None => format!(
                "The tab is claimed by {owner} for another {seconds} s. Give its sessionToken, use another tab, or ask with superagent_browser_gateway's request_attach."
            ),
        })
    }

    /// Extends the caller's own seat, and gives its agent. A member never keeps the claim alive.
    pub fn renew(&mut self, caller: &Caller) -> Result<String> {
        let refusal = self.refusal(caller);
        let members = self.members.iter_mut().map(|member| (&mut member.seat, MEMBER_TERM));
        let mut seats = std::iter::once((&mut self.owner, OWNER_TERM)).chain(members);
        let (seat, term) = seats.find(|(seat, _)| seat.is_held_by(caller)).ok_or(refusal)?;
        seat.expires_at = caller.now + term;
        Ok(seat.agent.clone())
    }

    /// What anyone who can reach the tab may know.
    pub fn view(&self, port: Option<u16>) -> Value {
        let seat = |seat: &Seat, role| json!({ "agentId": seat.agent, "role": role, "expiresAt": seat.expires_at });
        let members = self.members.iter().map(|member| seat(&member.seat, json!(member.role)));
        let participants: Vec<_> = std::iter::once(seat(&self.owner, json!("owner"))).chain(members).collect();
        let browser = port.map_or_else(|| "own".to_owned(), |port| port.to_string());
        json!({
            "key": format!("{browser}:{}", self.target),
            "port": port,
            "targetId": self.target,
            "agentId": self.owner.agent,
            "claimedAt": self.claimed_at,
            "expiresAt": self.owner.expires_at,
            "generation": self.generation,
            "mode": if self.is_shared { "shared" } else { "exclusive" },
            "revision": self.revision,
            "participants": participants,
        })
    }
}
