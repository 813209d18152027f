//! Connections' grants on services.

use std::collections::HashMap;

use superagent_core::{Service, ServiceGrant};

use crate::db::Statement;
use crate::value::Row;
use crate::{Result, Store};

pub(crate) const SELECT: &str = "SELECT connection, service, ask, expires_at, granted_at, allowed_hosts, debug_ports FROM service_grants ORDER BY service";

/// By connection.
pub(crate) fn from_rows(rows: Vec<Row>) -> Result<HashMap<String, Vec<ServiceGrant>>> {
    let mut grants: HashMap<String, Vec<_>> = HashMap::new();
    for mut row in rows {
        grants.entry(row.take()?).or_default().push(ServiceGrant {
            service: row.take()?,
            ask: row.take()?,
            expires_at: row.take()?,
            granted_at: row.take()?,
            allowed_hosts: row.take()?,
            debug_ports: row.take()?,
        });
    }
    Ok(grants)
}

pub(crate) fn put(connection: &str, grant: &ServiceGrant) -> Statement {
    let ServiceGrant { service, ask, expires_at, granted_at, allowed_hosts, debug_ports } = grant;
    sql!(
        "INSERT INTO service_grants (connection, service, ask, expires_at, granted_at, allowed_hosts, debug_ports)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
         ON CONFLICT (connection, service) DO UPDATE SET ask = ?3, expires_at = ?4, allowed_hosts = ?6, debug_ports = ?7",
        connection,
        service,
        ask,
        expires_at,
        granted_at,
        allowed_hosts,
        debug_ports
    )
}

impl crate::Connection {
    pub fn services_in_force(&self, now: superagent_core::Millis) -> Vec<ServiceGrant> {
        self.services.iter().filter(|grant| grant.is_in_force(now)).cloned().collect()
    }
}

impl Store {
    /// Creates or replaces a grant.
    pub async fn put_service_grant(&self, connection: &str, grant: &ServiceGrant) -> Result<()> {
        self.change([put(connection, grant)]).await.map(drop)
    }

    /// Says whether there was such a grant.
    pub async fn remove_service_grant(&self, connection: &str, service: &Service) -> Result<bool> {
        let delete = sql!(
            "DELETE FROM service_grants WHERE connection = ?1 AND service = ?2 RETURNING service",
            connection,
            service
        );
        Ok(!self.change([delete]).await?.is_empty())
    }
}
