//! Where a connection's browser and fetches may go, and the gateway as the browser's surroundings.

mod fetch;
mod reach;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use superagent_browser::Surroundings;
use superagent_core::{Scope, Service, ServiceGrant};
use superagent_net::{Judge, Rule};

use self::reach::Reach;
pub(crate) use self::reach::host_and_port;
use crate::catalog::Entry;
use crate::{Caller, Gateway, transport};

pub(crate) fn tools() -> Vec<Entry> {
    superagent_browser::tools().into_iter().chain([Entry::of::<fetch::FetchUrl>()]).collect()
}

#[derive(Clone)]
pub(crate) struct Outlook {
    pub gateway: Weak<Gateway>,
    pub models: PathBuf,
}

impl Outlook {
    fn rule_for(&self, connection: &str, service: Service) -> Rule {
        Rule::judged_by(Arc::new(Asking { gateway: self.gateway.clone(), connection: connection.to_owned(), service }))
    }
}

#[async_trait]
impl Surroundings for Outlook {
    fn rule(&self, connection: &str) -> Rule {
        self.rule_for(connection, Service::Browser)
    }

    async fn grant(&self, connection: &str) -> Option<ServiceGrant> {
        let standing =
            self.gateway.upgrade()?.standing(&Caller::new(connection.to_owned(), Scope::Admin)).await.ok()?;
        let owners = || standing.is_owner().then(|| ServiceGrant::new(Service::Browser, standing.now));
        standing.service(&Service::Browser).cloned().or_else(owners)
    }

    fn models(&self) -> PathBuf {
        self.models.clone()
    }
}

/// Looks the grant up for each address, so that a change holds from the next request.
struct Asking {
    gateway: Weak<Gateway>,
    connection: String,
    service: Service,
}

#[async_trait]
impl Judge for Asking {
    async fn judge(&self, host: &str, port: u16, addresses: &[IpAddr]) -> Result<(), String> {
        let gateway = self.gateway.upgrade().ok_or("The gateway is stopping")?;
        let standing = gateway.standing(&Caller::new(self.connection.clone(), Scope::Admin)).await;
        let standing = standing.ok().filter(|it| it.may_use(&self.service)).ok_or("The grant has ended")?;
        if addresses.iter().copied().all(superagent_net::is_public) {
            return Ok(());
        }
        let policy = gateway.policy().await.map_err(|error| error.to_string())?;
        let attachable =
            policy.clients().flat_map(|it| &it.services).flat_map(|grant| grant.debug_ports.iter().copied());
        let servers = transport::ports(&gateway.state).map_err(|error| error.to_string())?;
        let reach = Reach {
            ours: servers
                .into_iter()
                .chain(crate::console::ports(&gateway.state))
                .chain(attachable)
                .chain(gateway.browsers.debug_ports())
                .collect(),
            exposed: gateway.workspaces.commands.ports_exposed_by(&self.connection),
            standing: &standing,
            service: &self.service,
        };
        reach.judge_private(host, port)
    }
}
