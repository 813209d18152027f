//! What tells one agent of a task from another, when all come through the same connection.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, text};

use super::{Status, Task};
use crate::brain::request::{Action, Request};
use crate::brain::store::Book;
use crate::brain::{given, is_plain_name, required, secret, sha256};
use crate::invalid;

const LIFETIME: Millis = 24 * 3_600_000;

#[derive(Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    /// `None` once it is revoked.
    hash: Option<String>,
    expires_at: Millis,
}

impl Agent {
    fn issue(&mut self, now: Millis) -> Result<String> {
        let credential = secret("bac")?;
        (self.hash, self.expires_at) = (Some(sha256(&credential)), now + LIFETIME);
        Ok(credential)
    }

    fn state(&self, now: Millis) -> &'static str {
        match self.hash {
            None => "revoked",
            Some(_) if self.expires_at <= now => "expired",
            Some(_) => "active",
        }
    }
}

impl Task {
    /// Gives all the credentials. They are never shown again.
    pub(super) fn enrol(&mut self, ids: &[String], now: Millis) -> Result<Value> {
        let mut credentials = json!({});
        for id in ids.iter().map(|id| id.trim()).chain(ids.is_empty().then_some("main")) {
            if !is_plain_name(id) || self.position(id).is_ok() {
                return Err(invalid(format!(
                    "{} can't be an agent's id. Each is unique, of up to 64 letters, digits, - and _.",
                    text::quote(id)
                )));
            }
            let mut agent = Agent { id: id.to_owned(), hash: None, expires_at: now };
            credentials[id] = agent.issue(now)?.into();
            self.agents.push(agent);
            self.log_credential(now, "issued", Some(id));
        }
        Ok(
            json!({ "credentials": credentials, "expiresAt": now + LIFETIME, "ownerRecoveryCredential": self.issue_recovery()? }),
        )
    }

    fn issue_recovery(&mut self) -> Result<String> {
        secret("brc").inspect(|credential| self.recovery_hash = sha256(credential))
    }

    fn position(&self, id: &str) -> Result<usize> {
        self.agents.iter().position(|agent| agent.id.eq_ignore_ascii_case(id)).ok_or_else(|| {
            let ids: Vec<_> = self.agents.iter().map(|agent| &*agent.id).collect();
            Code::NotFound.because(format!("The task has no agent {}. It has {}.", text::quote(id), ids.join(", ")))
        })
    }

    pub(super) fn is_active(&self, id: &str, now: Millis) -> bool {
        self.agents.iter().any(|agent| agent.id == id && agent.state(now) == "active")
    }

    /// The id of an agent that is able to take the task on.
    pub(super) fn recipient(&self, named: &str, now: Millis) -> Result<String> {
        let agent = &self.agents[self.position(named)?];
        match agent.state(now) {
            "active" => Ok(agent.id.clone()),
            state => Err(invalid(format!(
                "The credential of {} is {state}. task.credential.recover gives it a new one.",
                agent.id
            ))),
        }
    }

    /// The agent whose credential the request has.
    pub(super) fn authenticate(&self, request: &Request, now: Millis) -> Result<String> {
        let hash = Some(sha256(required(&request.agent_credential, "agentCredential")?));
        let is_meant = |agent: &&Agent| given(&request.agent_id).is_none_or(|id| agent.id.eq_ignore_ascii_case(id));
        let problem = match self.agents.iter().filter(is_meant).find(|agent| agent.hash == hash) {
            Some(agent) if agent.expires_at > now => return Ok(agent.id.clone()),
            Some(_) => "has expired",
            None => "is not this agent's on this task, or has been replaced or revoked",
        };
        Err(Code::CapabilityDenied
            .because(format!("That `agentCredential` {problem}. task.credential.recover gives a new one.")))
    }

    /// `None` for the holder of the recovery credential.
    pub(super) fn authenticate_or_recover(&self, request: &Request, now: Millis) -> Result<Option<String>> {
        match given(&request.owner_recovery_credential) {
            None => self.authenticate(request, now).map(Some),
            Some(credential) if sha256(credential) == self.recovery_hash => Ok(None),
            Some(_) => Err(Code::CapabilityDenied
                .because("That `ownerRecoveryCredential` is not this task's. Use the latest one it gave.")),
        }
    }

    fn release(&mut self, agent: &str) {
        let holds = |holder: &mut String| holder == agent;
        self.offered_to.take_if(holds);
        if self.status.is_open() && self.owner.take_if(holds).is_some() {
            self.status = Status::Pending;
        }
    }

    fn change_credential(&mut self, request: &Request, now: Millis) -> Result<Value> {
        if request.action == Action::RecoverCredential {
            required(&request.owner_recovery_credential, "ownerRecoveryCredential")?;
        }
        let caller = self.authenticate_or_recover(request, now)?;
        let index = match caller.as_deref().or(given(&request.agent_id)) {
            Some(id) => self.position(id)?,
            None if request.action == Action::Rotate => {
                self.log_credential(now, "recovery credential rotated", None);
                return Ok(json!({ "taskId": self.id, "ownerRecoveryCredential": self.issue_recovery()? }));
            }
            None if self.agents.len() == 1 => 0,
            None => return Err(invalid("The task has several agents. Name one in `agentId`.")),
        };
        let id = self.agents[index].id.clone();
        let by = if caller.is_none() { " with the recovery credential" } else { "" };
        if request.action == Action::Revoke {
            self.agents[index].hash = None;
            self.release(&id);
            self.log_credential(now, &format!("revoked{by}"), Some(&id));
            return Ok(json!({ "taskId": self.id, "agentId": id, "revoked": true }));
        }
        if caller.is_none() {
            request.check_confirmed(&format!("That ends the credential that {id} has now."))?;
        }
        self.log_credential(now, &format!("replaced{by}"), Some(&id));
        let credential = self.agents[index].issue(now)?;
        Ok(json!({ "taskId": self.id, "agentId": id, "agentCredential": credential, "expiresAt": now + LIFETIME }))
    }
}

impl Book<'_> {
    pub fn change_credential(&self, request: &Request) -> Result<Value> {
        let mut task = self.requested_task(request)?;
        let record = task.change_credential(request, self.now)?;
        self.save(&task).map(|()| record)
    }

    pub fn show_credentials(&self, request: &Request) -> Result<Value> {
        let task = self.requested_task(request)?;
        if request.action == Action::CredentialHistory {
            return Ok(json!({ "taskId": task.id, "events": task.credential_history }));
        }
        let row = |agent: &Agent| json!({ "agentId": agent.id, "state": agent.state(self.now), "expiresAt": agent.expires_at });
        Ok(json!({ "taskId": task.id, "agents": task.agents.iter().map(row).collect::<Value>() }))
    }
}
