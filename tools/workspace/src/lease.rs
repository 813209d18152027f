//! What work that outlasts its call was started under. It goes on only as long as that holds.

use std::sync::Arc;

use superagent_core::boundary::Blocklist;
use superagent_core::{Call, Capabilities, Effect, Permit, Project, Service, Standing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub connection: String,
    pub project: Arc<Project>,
    pub capabilities: Capabilities,
    /// Those of them that were held outright, and not approved for this work.
    pub(crate) outright: Capabilities,
    blocklist: Arc<Blocklist>,
    /// With whether each use had to be approved.
    service: Option<(Service, bool)>,
}

impl Lease {
    pub fn new(call: &Call, permit: &Permit, capabilities: Capabilities) -> Self {
        let (standing, project) = (call.standing(), permit.project());
        Self {
            connection: standing.connection.clone(),
            project: Arc::clone(project),
            capabilities,
            outright: capabilities & standing.grant(&project.id).map(|grant| grant.outright()).unwrap_or_default(),
            blocklist: Arc::clone(&standing.blocklist),
            service: None,
        }
    }

    #[must_use]
    pub fn on_service(self, call: &Call, service: Option<Service>) -> Self {
        let asks = |service: &Service| call.standing().service(service).is_some_and(|grant| grant.ask);
        Self { service: service.map(|service| (service.clone(), asks(&service))), ..self }
    }

    /// `standing` is its connection's, now.
    pub fn holds(&self, standing: &Standing) -> bool {
        let Self { project: then, capabilities, outright, blocklist, service, .. } = self;
        let Ok(now) = standing.project(then.id.as_str()) else { return false };
        let granted = standing.grant(&now.id).is_some_and(|grant| {
            (*capabilities - grant.capabilities).is_empty() && (*outright - grant.outright()).is_empty()
        });
        let served =
            service.iter().all(|(service, asked)| standing.service(service).is_some_and(|it| *asked || !it.ask));
        let same_place = now.root == then.root && now.target == then.target;
        let same_terms = now.enabled && same_place && now.allowances.includes(&then.allowances);
        let none_newly_blocked = standing.blocklist.folded_paths().all(|path| blocklist.covers(path));
        let allowed = standing.is_owner() || granted && served && standing.mode.allows(Effect::Dangerous);
        same_terms && none_newly_blocked && allowed
    }
}
