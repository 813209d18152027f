//! The stored upstreams, as this process last read them.

use std::sync::Arc;

use serde_json::json;
use superagent_core::{Code, Result, Service, Standing, ToolError, text};
use superagent_store::{StoredUpstream, Upstream};

use super::Names;
use super::entries::{entry, held_back};
use super::pins::{Item, Pin};
use crate::catalog::{Catalog, Entry, Kind};
use crate::{Gateway, Vault};

pub(crate) struct Offered {
    /// Oldest first.
    pub servers: Vec<Arc<Server>>,
    pub catalog: Arc<Catalog>,
}

pub(crate) struct Server {
    pub record: Upstream,
    pub items: Vec<Item>,
    /// `None` if it can't be decrypted, which must not hide the other servers.
    reach: Option<superagent_upstream::Upstream>,
    entries: Vec<(Kind, Arc<Entry>)>,
}

impl Server {
    fn read(StoredUpstream { upstream: record, transport, items }: StoredUpstream, vault: &Vault) -> Result<Self> {
        let items: Vec<Item> = serde_json::from_str(&items).map_err(ToolError::internal)?;
        let served = |item: &Item| Some((item.kind, entry(&record, item.kind, &item.name, item.served()?)));
        let (name, interactive) = (record.name.clone(), record.settings.interactive);
        let reach =
            vault.open_text(&transport).map(|transport| superagent_upstream::Upstream { name, transport, interactive });
        Ok(Self { entries: items.iter().filter_map(served).collect(), record, items, reach })
    }

    pub fn reach(&self) -> Result<&superagent_upstream::Upstream> {
        self.reach.as_ref().ok_or_else(|| {
            Code::ProviderUnavailable.because(format!(
                "The settings of {} can't be decrypted, since secret.key has changed. The owner can remove it and add it again.",
                self.record.name
            ))
        })
    }

    fn is_granted(&self, standing: &Standing) -> bool {
        standing.may_use(&Service::Upstream(self.record.name.clone()))
    }

    fn served(&self, kind: Kind) -> impl Iterator<Item = (&str, &Pin)> {
        self.items.iter().filter(move |item| item.kind == kind).filter_map(|item| Some((&*item.name, item.served()?)))
    }
}

impl Offered {
    pub fn server(&self, name: &str) -> Result<&Arc<Server>> {
        self.servers.iter().find(|server| server.record.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let hint = text::suggestion(text::nearest(name, self.servers.iter().map(|server| &*server.record.name)));
            Code::NotFound
                .because(format!("There is no upstream {}.{hint} `superagent mcp list` shows them.", text::quote(name)))
        })
    }

    /// The names of what is held back stay taken.
    pub fn names_for(&self, upstream: &str, prefix: bool) -> Names {
        let ours = [Kind::Tool, Kind::Prompt].into_iter().flat_map(|kind| {
            self.catalog
                .all(kind)
                .iter()
                .filter(|entry| entry.origin.is_none())
                .map(move |entry| (kind, &*entry.spec.name))
        });
        let items = self.servers.iter().flat_map(|server| &server.items);
        let others = self.servers.iter().filter(|server| server.record.name != upstream);
        let foreign = others.flat_map(|server| {
            let starts = server.served(Kind::Template).map(|(_, pin)| literal_start(&pin.public).to_owned());
            starts
                .filter(|start| start.contains(':'))
                .chain(['_', '+'].map(|joint| format!("{}{joint}", server.record.name)))
        });
        Names::new(
            upstream,
            prefix,
            ours.chain(items.filter_map(|item| Some((item.kind, &*item.pin.as_ref()?.public)))),
        )
        .leaving_alone(foreign)
    }

    /// For a name that the catalog lacks: a resource that no list has, or why it is held back.
    pub fn unlisted(&self, kind: Kind, name: &str, standing: &Standing) -> Result<Option<Arc<Entry>>> {
        let mut granted: Vec<_> = self.servers.iter().filter(|server| server.is_granted(standing)).collect();
        if kind != Kind::Resource {
            let is_meant = |item: &Item| item.kind == kind && item.pin.as_ref().is_some_and(|pin| pin.public == name);
            let holder = granted.iter().find(|server| server.items.iter().any(is_meant));
            return holder.map_or(Ok(None), |server| Err(held_back(kind, name, &server.record.name)));
        }
        granted.retain(|server| server.served(Kind::Resource).chain(server.served(Kind::Template)).next().is_some());
        let named = granted.iter().find_map(|it| Some((it, name.strip_prefix(&it.record.name)?.strip_prefix('+')?)));
        let templated = || {
            let templates = granted
                .iter()
                .flat_map(|server| server.served(Kind::Template).map(move |(_, pin)| (server, &pin.public)));
            let fitting = templates.filter(|(_, template)| fits(template, name));
            // The closest fit, and of equals the oldest server's.
            fitting
                .min_by_key(|(_, template)| std::cmp::Reverse(literal_start(template).len()))
                .map(|(server, _)| server)
        };
        // A result may link to a resource that is in no list.
        let only = granted.first().filter(|_| granted.len() == 1 && !name.starts_with("superagent:"));
        Ok(named.or_else(|| Some((templated().or(only)?, name))).map(|(server, uri)| {
            entry(&server.record, kind, uri, &Pin { public: name.to_owned(), definition: json!({}) })
        }))
    }
}

fn literal_start(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}

/// Whether `uri` has the literal parts of `template`, in order. Its server judges the rest.
fn fits(template: &str, uri: &str) -> bool {
    let (start, variables) = template.split_once('{').unwrap_or((template, ""));
    let mut literals = variables.split('{').filter_map(|part| Some(part.split_once('}')?.1));
    uri.strip_prefix(start).and_then(|rest| literals.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1))).is_some()
}

impl Gateway {
    pub(crate) async fn upstream(&self, name: &str) -> Result<Arc<Server>> {
        self.offered().await?.server(name).cloned()
    }

    pub(crate) async fn offered(&self) -> Result<Arc<Offered>> {
        let policy = self.policy().await?;
        let known = || self.upstreams.offered.lock().clone();
        let is_current = |offered: &Arc<Offered>| offered.servers.iter().map(|it| &it.record).eq(&policy.upstreams);
        if let Some(offered) = known().filter(is_current) {
            return Ok(offered);
        }
        let _turn = self.upstreams.loading.lock().await;
        let earlier = match known() {
            Some(offered) if is_current(&offered) => return Ok(offered),
            earlier => earlier.map(|offered| offered.servers.clone()).unwrap_or_default(),
        };
        let mut servers = Vec::new();
        for record in &policy.upstreams {
            if let Some(unchanged) = earlier.iter().find(|server| server.record == *record) {
                servers.push(Arc::clone(unchanged));
            } else if let Some(stored) = self.store.upstream(&record.name).await? {
                let vault = Vault::of(&self.state).map_err(ToolError::internal)?;
                servers.push(Arc::new(superagent_host::blocking(move || Server::read(stored, &vault)).await?));
            }
        }
        let catalog = Arc::new(self.catalog.with(servers.iter().flat_map(|server| server.entries.iter().cloned())));
        Ok(Arc::clone(self.upstreams.offered.lock().insert(Arc::new(Offered { servers, catalog }))))
    }
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        assert!(fits("test://template/{id}/data", "test://template/7/data"));
        assert!(fits("file:///{+path}{?q}", "file:///a/b"));
        assert!(!fits("test://template/{id}/data", "test://template/7/other"));
        assert!(!fits("a://{x}", "b://a://1"));
    }
}
