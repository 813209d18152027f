//! All the claims and queues of one browser.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use superagent_core::{Code, Millis, Result, ToolError, text};

use super::claim::Claim;
use super::queue::Queue;
use super::seat::{Caller, Key, OWNER_TERM, Seat};
use super::{Use, Visit};

pub const CLAIMS_PER_CONNECTION: usize = 32;
const ENDED_KEPT: usize = 64;
const ENDED_TERM: Millis = 30 * 60_000;
const FORMER_BROWSERS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    identity: String,
    former_identities: Vec<String>,
    generation: u64,
    pub claims: BTreeMap<String, Claim>,
    pub queues: BTreeMap<String, Queue>,
    ended: Vec<Ended>,
}

/// Remembered to tell its owner what happened, and for `recover_target`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ended {
    target: String,
    url_hash: String,
    owner: Seat,
    by_restart: bool,
}

pub struct Started {
    pub revision: Option<u64>,
}

impl Ledger {
    /// Ends whatever has run out of time, or belongs to an earlier browser.
    pub fn refresh(&mut self, identity: &str, now: Millis) -> Result<()> {
        // A call that began before a restart must not undo the claims made since.
        if self.former_identities.iter().any(|former| former == identity) {
            return Err(Code::ProviderUnavailable.because("The browser has restarted. List its tabs again."));
        }
        let by_restart = self.identity != identity;
        if by_restart {
            self.former_identities.insert(0, std::mem::replace(&mut self.identity, identity.to_owned()));
            self.former_identities.truncate(FORMER_BROWSERS_KEPT);
        }
        for (target, claim) in self.claims.extract_if(.., |_, claim| by_restart || claim.owner.expires_at <= now) {
            self.ended.insert(0, Ended { target, url_hash: claim.url_hash, owner: claim.owner, by_restart });
        }
        self.ended.retain(|ended| now < ended.owner.expires_at + ENDED_TERM);
        self.ended.truncate(ENDED_KEPT);
        self.claims.values_mut().for_each(|claim| claim.expire(now));
        self.queues.retain(|_, queue| !by_restart && queue.expire(now) > 0);
        Ok(())
    }

    /// Claiming again what one holds renews it, under the new key.
    pub fn claim(&mut self, target: &str, url_hash: String, caller: &Caller, key: Option<Key>) -> Result<&mut Claim> {
        let held = self.claims.values().filter(|claim| claim.owner.connection == caller.connection).count();
        match self.claims.get_mut(target) {
            Some(claim) if claim.owner.is_held_by(caller) => {
                (claim.owner.key, claim.owner.expires_at) = (key, caller.now + OWNER_TERM);
            }
            Some(claim) => return Err(claim.refusal(caller)),
            None if held >= CLAIMS_PER_CONNECTION => {
                return Err(Code::TooLarge
                    .because(format!("This connection has {CLAIMS_PER_CONNECTION} claims here. Release one first.")));
            }
            None => {
                self.generation += 1;
                let owner = Seat::new(caller, key, OWNER_TERM);
                self.claims.insert(target.to_owned(), Claim::new(target, url_hash, owner, self.generation, caller.now));
            }
        }
        self.claimed(target, caller)
    }

    pub fn claimed(&mut self, target: &str, caller: &Caller) -> Result<&mut Claim> {
        self.claims.get_mut(target).ok_or_else(|| unclaimed(&self.ended, target, caller))
    }

    pub fn release(&mut self, target: &str, caller: &Caller) -> Result<()> {
        self.claimed(target, caller)?.allow_owner(caller)?;
        self.claims.remove(target);
        self.ended.retain(|ended| ended.target != target);
        Ok(())
    }

    /// Gives a live claim a new key.
    pub fn recover(
        &mut self,
        target: &str,
        caller: &Caller,
        key: Key,
        is_held: impl Fn(&str) -> bool,
    ) -> Result<&Claim> {
        let claim = self.claimed(target, caller)?;
        if !may_recover(&claim.owner, caller, is_held) {
            return Err(not_recoverable());
        }
        (claim.owner.key, claim.owner.expires_at) = (Some(key), caller.now + OWNER_TERM);
        claim.note("recovered", claim.owner.agent.clone(), caller.now);
        Ok(claim)
    }

    /// The agent and the address's hash of the caller's claim on `target`, live or lately ended.
    pub fn former(&self, target: &str, caller: &Caller, is_held: impl Fn(&str) -> bool) -> Result<(String, String)> {
        let live = self.claims.get(target).map(|claim| (&claim.owner, &claim.url_hash));
        let ended = self.ended.iter().filter(|it| it.target == target).map(|it| (&it.owner, &it.url_hash));
        let found = live.into_iter().chain(ended).find(|(owner, _)| may_recover(owner, caller, &is_held));
        found.map(|(owner, url_hash)| (owner.agent.clone(), url_hash.clone())).ok_or_else(not_recoverable)
    }

    /// For a tab that no longer exists.
    pub fn forget(&mut self, target: &str) {
        self.claims.remove(target);
        self.ended.retain(|ended| ended.target != target);
    }

    /// For a command that names no tab, and so might land on a claimed one.
    pub fn allow_unnamed(&self, caller: &Caller) -> Result<()> {
        if self.claims.is_empty() && caller.token_hash.is_none() {
            return Ok(());
        }
        Err(Code::InvalidArguments.because(
            "`targetId` is needed with a sessionToken, and while any tab is claimed. list_targets gives the ids.",
        ))
    }

    pub(super) fn check(&self, visit: &Visit, caller: &Caller) -> Result<()> {
        let Some(claim) = self.claims.get(&visit.target) else {
            // Whoever counts on a lease has to learn that it is gone.
            let counts_on_it = visit.needs_seat || caller.token_hash.is_some();
            return if counts_on_it { Err(unclaimed(&self.ended, &visit.target, caller)) } else { Ok(()) };
        };
        claim.allow(caller, visit.purpose)?;
        match visit.expected_revision {
            Some(expected) if expected != claim.revision => Err(Code::FileChanged
                .because(format!("The tab is at revision {}, not {expected}. Look at it again first.", claim.revision))
                .with("revision", claim.revision)),
            _ => Ok(()),
        }
    }

    /// Starts the visit if its turn has come. Rights are checked anew, since they may have ended in the line.
    pub(super) fn start(
        &mut self,
        visit: &Visit,
        caller: &Caller,
        ticket: &str,
        is_held: impl Fn(&str) -> bool,
    ) -> Result<Option<Started>> {
        self.check(visit, caller)?;
        if !self.queues.get_mut(&visit.target).is_some_and(|queue| queue.start(ticket, caller.now, is_held)) {
            return Ok(None);
        }
        let Some(claim) = self.claims.get_mut(&visit.target) else { return Ok(Some(Started { revision: None })) };
        let agent = claim.renew(caller)?;
        if visit.purpose == Use::Act {
            claim.revision += 1;
            claim.note("acted", agent, caller.now);
        }
        Ok(Some(Started { revision: Some(claim.revision) }))
    }

    /// How many commands run or wait on each tab that has any.
    pub fn queue_lengths(&mut self, is_held: impl Fn(&str) -> bool) -> BTreeMap<String, usize> {
        let lengths = self.queues.iter_mut().map(|(target, queue)| (target.clone(), queue.prune(&is_held)));
        lengths.filter(|(_, length)| *length > 0).collect()
    }
}

/// The token may have been lost with the process that gave it out. While that lives, only the token will do.
fn may_recover(owner: &Seat, caller: &Caller, is_held: impl Fn(&str) -> bool) -> bool {
    owner.is_held_by(caller)
        || (owner.is_named_by(caller) && owner.key.as_ref().is_some_and(|key| !is_held(&key.issuer)))
}

fn not_recoverable() -> ToolError {
    Code::CapabilityDenied.because(
        "There is no claim of yours to recover. Give its agentId and sessionToken; the agentId alone is enough only once the gateway process that made the claim has ended.",
    )
}

fn unclaimed(ended: &[Ended], target: &str, caller: &Caller) -> ToolError {
    let tab = text::quote(target);
    Code::NotFound.because(match ended.iter().find(|it| it.target == target && it.owner.is_held_by(caller)) {
        Some(Ended { by_restart: true, .. }) => {
            format!("The claim on {tab} ended when the browser restarted. Claim a tab again, or use recover_target.")
        }
        Some(_) => format!("The claim on {tab} has expired. Claim the tab again."),
        None => format!("Nobody has a claim on {tab}. Claim it, or use it without a sessionToken."),
    })
}
