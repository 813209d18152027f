//! Codes, tokens, connections and grants.

use serde_json::{Value, json};
use superagent_server::{Scope, Service};

use crate::args::{Connections, Grant};
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Report, items, plain, table, time};

pub async fn code(client: &Client) -> Result<Report> {
    Ok(Report::of(client.record("owner_issue_code", json!({})).await?, |issued| {
        format!("Approval code: {}\nIt works once, within an hour.", plain(&issued["approvalCode"]))
    }))
}

pub async fn create_token(client: &Client, name: &str, scope: Scope) -> Result<Report> {
    Ok(Report::of(client.record("owner_create_token", json!({ "name": name, "scope": scope })).await?, |created| {
        format!(
            "Token: {}\nCopy it now: only its hash is kept.\nIt can do nothing until you run: superagent mcp grant {} PROJECT --capabilities read",
            plain(&created["token"]),
            plain(&created["connection"])
        )
    }))
}

pub async fn connections(client: &Client, action: Option<Connections>) -> Result<Report> {
    let trust = async |connection: String, trusted: bool| {
        let changed =
            client.record("owner_trust_connection", json!({ "connection": connection, "trusted": trusted })).await?;
        let how = if trusted { "without asking" } else { "only with your approval" };
        Ok(Report::new(changed, format!("{connection} registers projects and widens its grants {how}.")))
    };
    match action.unwrap_or(Connections::List { all: false }) {
        Connections::List { all } => {
            Ok(Report::of(client.record("owner_list_connections", json!({ "all": all })).await?, |listed| {
                table(
                    ["ID", "NAME", "KIND", "SCOPE", "GRANTS"],
                    &listed["connections"],
                    "No client has connected.",
                    |it| {
                        let grants = match it.get("revokedAt") {
                            Some(at) => format!("revoked {}", time(at)),
                            None => {
                                let all = items(&it["grants"]).iter().chain(items(&it["services"]));
                                all.map(describe).collect::<Vec<_>>().join("; ")
                            }
                        };
                        let scope = plain(&it["scope"]) + if it["trusted"] == true { " (trusted)" } else { "" };
                        [plain(&it["id"]), plain(&it["name"]), plain(&it["kind"]), scope, grants]
                    },
                )
            }))
        }
        Connections::Revoke { connection } => {
            let revoked = client.record("owner_revoke_connection", json!({ "connection": connection })).await?;
            Ok(Report::of(revoked, |revoked| {
                format!("Revoked {}. Its next call will fail.", plain(&revoked["connection"]))
            }))
        }
        Connections::Trust { connection } => trust(connection, true).await,
        Connections::Distrust { connection } => trust(connection, false).await,
    }
}

pub async fn grant(client: &Client, grant: Grant) -> Result<Report> {
    let Grant { connection, project, capabilities, ask, expires, allow_host, attach } = grant;
    let (tool, mut arguments) = if !allow_host.is_empty() || !attach.is_empty() || is_service(client, &project).await {
        if !capabilities.is_empty() || ask.as_ref().is_some_and(|named| !named.is_empty()) {
            return Err(Failure::usage(
                "A service has no capabilities. Leave them out; --ask alone makes each call wait.",
            ));
        }
        (
            "owner_grant_service",
            json!({ "service": project, "ask": ask.is_some(), "allowedHosts": allow_host, "debugPorts": attach }),
        )
    } else {
        if ask.as_ref().is_some_and(Vec::is_empty) {
            return Err(Failure::usage("For a project, --ask needs capabilities, as in --ask push,execute."));
        }
        ("owner_grant", json!({ "projectId": project, "capabilities": capabilities, "ask": ask }))
    };
    arguments["connection"] = json!(connection);
    arguments["expiresInMs"] = json!(expires.map(|lifetime| u64::try_from(lifetime.as_millis()).unwrap_or(u64::MAX)));
    Ok(Report::of(client.record(tool, arguments).await?, |granted| {
        format!(
            "{} now has {}.\n{}",
            plain(&granted["connection"]),
            describe(&granted["grant"]),
            plain(&granted["note"])
        )
    }))
}

pub async fn revoke(client: &Client, connection: &str, project: &str) -> Result<Report> {
    let (tool, key) = if is_service(client, project).await {
        ("owner_revoke_service", "service")
    } else {
        ("owner_revoke_grant", "projectId")
    };
    Ok(Report::of(client.record(tool, json!({ "connection": connection, key: project })).await?, |done| {
        format!("{connection} {} grant on {project}.", if done["revoked"] == true { "has lost its" } else { "had no" })
    }))
}

/// No project's id has a colon, so a mistyped service gets the advice for services.
async fn is_service(client: &Client, target: &str) -> bool {
    target.contains(':')
        || target.parse::<Service>().is_ok()
            && client.record("get_project", json!({ "projectId": target })).await.is_err()
}

/// `app: read,write,push(ask) until …`, or `upstream:docs(ask) until …`
fn describe(grant: &Value) -> String {
    let until = grant.get("expiresAt").map(|at| format!(" until {}", time(at))).unwrap_or_default();
    if let Some(service) = grant["service"].as_str() {
        let hosts = items(&grant["allowedHosts"]).iter().map(|host| format!(" +{}", plain(host)));
        let also: String =
            hosts.chain(items(&grant["debugPorts"]).iter().map(|port| format!(" attach:{port}"))).collect();
        return format!("{service}{}{also}{until}", if grant["ask"] == true { "(ask)" } else { "" });
    }
    let marked =
        |capability: &Value| plain(capability) + if items(&grant["ask"]).contains(capability) { "(ask)" } else { "" };
    let capabilities: Vec<_> = items(&grant["capabilities"]).iter().map(marked).collect();
    format!("{}: {}{until}", plain(&grant["projectId"]), capabilities.join(","))
}
