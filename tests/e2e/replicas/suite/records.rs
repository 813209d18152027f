//! Every statement of the store, one writer at a time.

use superagent_auth::{Client, Scope, Session, Store as _};
use superagent_core::{Grant, Project, Service, ServiceGrant};
use superagent_store::{ActiveChain, AuditEntry, AuditFilter, Decision, Error, Settings, Store};

use super::{chain, connect, connection, entries, entry, grant, project};

pub const SETTINGS: Settings = Settings { prefix: true, trust_annotations: false, interactive: false };

pub async fn audit(store: &Store) {
    let odd = "nul \0, \u{ffff}0, $1 ?2 'é' \\";
    let denied = AuditEntry {
        decision: Decision::Denied,
        project_id: Some("app".into()),
        duration_ms: Some(4.0),
        ..entry("50%_Off")
    };
    let begun =
        AuditEntry { is_change: true, connection: "bob".into(), tool: "other".into(), at: 5000, ..entry("edit") };
    let id = store.begin_audit(&begun).await.unwrap();
    store.append_audit(&[entry(odd), denied, entry("500 off")]).await.unwrap();
    let finished = AuditEntry { id, duration_ms: Some(1.5), evidence: Some("k-1".into()), ..begun };
    store.finish_audit(&finished).await.unwrap();
    assert_eq!(entries(store, AuditFilter::default()).await[0], finished);

    let subjects = async |change: &dyn Fn(&mut AuditFilter)| {
        let mut filter = AuditFilter::default();
        change(&mut filter);
        entries(store, filter).await.into_iter().map(|entry| entry.subject).collect::<Vec<_>>()
    };
    assert_eq!(subjects(&|it| it.text = Some("0%_oFF".into())).await, ["50%_Off"]);
    assert_eq!(subjects(&|it| it.project = Some("app".into())).await, ["50%_Off"]);
    assert_eq!(subjects(&|it| it.denied_only = true).await, ["50%_Off"]);
    assert_eq!(subjects(&|it| it.connection = Some("bob".into())).await, ["edit"]);
    assert_eq!(subjects(&|it| it.tool = Some("read_files".into())).await, [odd, "50%_Off", "500 off"]);
    assert_eq!(subjects(&|it| (it.after, it.before) = (Some(id), Some(id + 2))).await, [odd]);
    assert_eq!(subjects(&|it| (it.limit, it.from_oldest) = (1, true)).await, ["edit"]);
    let summary = store.audit_summary(0, 2000).await.unwrap();
    let summary: Vec<_> = summary.iter().map(|it| (it.at, it.calls, it.refusals, it.mean_ms, it.max_ms)).collect();
    assert_eq!(summary, [(0, 3, 1, 4.0, 4.0), (4000, 1, 0, 1.5, 1.5)]);
    store.prune_audit(0, 1).await.unwrap();
    assert_eq!(subjects(&|_| ()).await, ["edit", "500 off"]);
}

pub async fn projects_and_grants(store: &Store) {
    let (app, revision) = (project("app"), store.revision().await.unwrap());
    let child = |id, parent: &str| Project { parent: Some(parent.parse().unwrap()), ..project(id) };
    for project in [&app, &project("lib"), &child("app-fix", "app"), &child("a-lib-fix", "lib")] {
        store.add_project(project).await.unwrap();
    }
    assert!(matches!(
        store.add_project(&Project { root: app.root.clone(), ..project("twin") }).await,
        Err(Error::Conflict)
    ));
    connect(store, "ann").await;
    store.put_grant("ann", &grant("lib", "read")).await.unwrap();
    store.put_grant("ann", &Grant { expires_at: Some(9), ..grant("app", "read") }).await.unwrap();
    assert!(matches!(store.put_grant("ann", &grant("gone", "read")).await, Err(Error::Conflict)));
    store.refresh_launch_grant("ann", &grant("lib", "read,write")).await.unwrap();
    assert!(!store.amend_grant("ann", &grant("app", "read,git"), 2).await.unwrap());
    store.set_trusted("ann", true).await.unwrap();
    let ann = connection(store, "ann").await;
    assert_eq!(ann.grants, [grant("lib", "read,write"), Grant { expires_at: Some(9), ..grant("app", "read") }]);
    assert!(
        ann.trusted && ann.default_project == Some(project("lib").id) && store.revision().await.unwrap() > revision
    );

    let moved = Project { root: Some("/moved".into()), description: Some("Now here".into()), ..app.clone() };
    assert_eq!(store.update_project(&moved, true).await.unwrap(), 1);
    assert_eq!(store.snapshot().await.unwrap().projects.len(), 3);
    store.set_default_project("ann", &app.id).await.unwrap();
    assert!(!store.remove_grant("ann", &app.id).await.unwrap());
    assert_eq!(store.remove_project(&app.id).await.unwrap(), 0);

    let blocked = ["/b", "/Z", "/_", "/gone"].map(String::from);
    store.import("once", &[], &blocked, &[("mode", "off".into())]).await.unwrap();
    assert!(matches!(store.import("once", &[app], &[], &[]).await, Err(Error::Conflict)));
    store.unblock(&blocked[3..]).await.unwrap();
    store.block("/b").await.unwrap();
    store.set_setting("mode", "full").await.unwrap();
    for until in [8, 9] {
        store.give_passes("ann", &["lib/write".into()], 1, until).await.unwrap();
        store.remember_folder("/code", until).await.unwrap();
    }
    let snapshot = store.snapshot().await.unwrap();
    assert_eq!(snapshot.blocklist, ["/Z", "/_", "/b"]);
    assert_eq!((&*snapshot.settings["mode"], snapshot.projects.len(), snapshot.passes[0].expires_at), ("full", 2, 9));
    assert_eq!(store.folders().await.unwrap()[0].uses, 2);
}

pub async fn upstreams_and_chains(store: &Store) {
    let service = |name: &str| ServiceGrant {
        service: Service::Upstream(name.into()),
        ask: true,
        expires_at: None,
        granted_at: 1,
        allowed_hosts: vec!["a:1".into()],
        debug_ports: vec![2],
    };
    for name in ["sky", "sea", "air"] {
        store.add_upstream(name, SETTINGS, "sealed", "[]").await.unwrap();
        store.put_service_grant("ann", &service(name)).await.unwrap();
    }
    assert!(matches!(store.add_upstream("sky", SETTINGS, "", "").await, Err(Error::Conflict)));
    store.remove_upstream("sea").await.unwrap();
    assert!(store.remove_service_grant("ann", &service("air").service).await.unwrap());
    assert_eq!(connection(store, "ann").await.services, [service("sky")]);
    assert_eq!(store.upstream("sky").await.unwrap().unwrap().transport, "sealed");

    for id in ["one", "two"] {
        store.add_chain(&chain(id, "ann"), 9).await.unwrap();
    }
    assert_eq!(store.chains("ann").await.unwrap().1.unwrap().chain, "one");
    let active = ActiveChain { chain: "two".into(), node: Some("n".into()) };
    store.set_active_chain("ann", Some(active.clone())).await.unwrap();
    store.remove_chain(&chain("one", "ann")).await.unwrap();
    assert_eq!(store.chains("ann").await.unwrap(), (vec![chain("two", "ann")], Some(active)));
}

pub fn session(id: &str, connection: &str, generation: i64) -> Session {
    Session {
        id: id.into(),
        connection: connection.into(),
        client_id: "client".into(),
        scope: Scope::Write,
        audience: "audience".into(),
        redirect_uri: "uri".into(),
        code_challenge: "challenge".into(),
        generation,
        retired_at: vec![1],
        expires_at: i64::MAX,
    }
}

pub async fn oauth(store: &Store) {
    let client = |expires_at| Client {
        id: "client".into(),
        name: "A\0B".into(),
        redirect_uris: vec![],
        described_at: 1,
        expires_at,
    };
    store.add_client(&Client { id: "approved".into(), ..client(None) }, 1).await.unwrap();
    store.add_client(&client(Some(9)), 1).await.unwrap();
    assert_eq!(store.client("client").await.unwrap().unwrap().expires_at, Some(9));
    connect(store, "bob").await;
    for id in ["s1", "s2"] {
        store.add_session(&session(id, "bob", 0), 1).await.unwrap();
    }
    store.add_client(&client(Some(9)), 1).await.unwrap();
    let approved = store.client("client").await.unwrap().unwrap();
    assert_eq!((&*approved.name, approved.expires_at), ("A\0B", None));
    assert!(store.client("no\0such").await.unwrap().is_none());

    store.revoke_session("s1").await.unwrap();
    assert!(store.session("s1").await.unwrap().is_none());
    assert_eq!(store.session("s2").await.unwrap().unwrap().expires_at, i64::MAX);
    store.set_token_hash("bob", "new").await.unwrap();
    assert_eq!(store.bearer("new").await.unwrap(), Some(("bob".into(), Scope::Write)));
    store.revoke_connection("bob", 5).await.unwrap();
    store.reinstate("bob").await.unwrap();
    assert!(store.bearer("new").await.unwrap().is_none() && store.session("s2").await.unwrap().is_none());
    assert_eq!(connection(store, "bob").await.revoked_at, Some(5));
}
