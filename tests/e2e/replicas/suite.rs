//! The store's one test suite, on both databases.

mod races;
mod records;

use futures::future::join_all;
use superagent_core::{Grant, Project, Scope};
use superagent_store::{AuditEntry, AuditFilter, Chain, Connection, ConnectionKind, Decision, Store};

use crate::support::Postgres;

/// Several handles on one new store, as several processes would have. They race to create it.
async fn handles(open: impl AsyncFn() -> superagent_store::Result<Store>) -> Vec<Store> {
    join_all((0..4).map(|_| open())).await.into_iter().map(Result::unwrap).collect()
}

async fn on_sqlite(folder: &tempfile::TempDir) -> Vec<Store> {
    handles(async || Store::open(&folder.path().join("control.db")).await).await
}

async fn on_postgres(postgres: &Postgres) -> Vec<Store> {
    let address = postgres.database().parse().unwrap();
    handles(async || Store::connect(&address).await).await
}

/// `other` is an empty store on the other database.
async fn run(stores: &[Store], other: &Store) {
    let store = &stores[0];
    assert!(store.is_empty().await.unwrap());
    records::audit(store).await;
    records::projects_and_grants(store).await;
    records::upstreams_and_chains(store).await;
    records::oauth(store).await;
    races::caps_hold(stores).await;
    races::one_wins(stores).await;
    races::a_follower_misses_no_audit_entry(stores).await;
    store.verify().await.unwrap();

    for _replacing in [false, true] {
        let rows = store.copy_to(other).await.unwrap();
        assert!(rows.iter().all(|(_, count)| *count > 0), "{rows:?}");
        assert_eq!(contents(other).await, contents(store).await);
    }
    assert!(other.revision().await.unwrap() > store.revision().await.unwrap());
    let latest = entries(other, AuditFilter::default()).await.pop().unwrap().id;
    assert_eq!(other.begin_audit(&entry("next")).await.unwrap(), latest + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_holds_on_sqlite() {
    let (folder, postgres) = (tempfile::tempdir().unwrap(), Postgres::start());
    run(&on_sqlite(&folder).await, &on_postgres(&postgres).await[0]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_holds_on_postgres() {
    let (folder, postgres) = (tempfile::tempdir().unwrap(), Postgres::start());
    run(&on_postgres(&postgres).await, &on_sqlite(&folder).await[0]).await;
}

async fn contents(store: &Store) -> String {
    let mut snapshot = store.snapshot().await.unwrap();
    snapshot.revision = 0;
    snapshot.projects.sort_by_key(|project| project.id.clone());
    let (chains, approvals) = (store.chains("ann").await.unwrap(), store.pending_approvals(0).await.unwrap());
    let (folders, log) = (store.folders().await.unwrap(), entries(store, AuditFilter::default()).await);
    format!("{snapshot:?} {chains:?} {approvals:?} {folders:?} {log:?}")
}

async fn entries(store: &Store, filter: AuditFilter) -> Vec<AuditEntry> {
    store.audit(&AuditFilter { limit: if filter.limit == 0 { 9999 } else { filter.limit }, ..filter }).await.unwrap().0
}

async fn connect(store: &Store, id: &str) {
    let connection = Connection::new(id.into(), ConnectionKind::Token, id.into(), Scope::Write, 1);
    store.add_connection(&connection, Some(&format!("hash of {id}"))).await.unwrap();
}

async fn connection(store: &Store, id: &str) -> Connection {
    store.snapshot().await.unwrap().connections.into_iter().find(|it| it.id == id).unwrap()
}

fn project(id: &str) -> Project {
    Project::local(id.parse().unwrap(), id.into(), format!("/code/{id}").into(), 1)
}

fn grant(project: &str, capabilities: &str) -> Grant {
    let (project_id, capabilities) = (project.parse().unwrap(), capabilities.parse().unwrap());
    Grant {
        project_id,
        capabilities,
        ask: Default::default(),
        expires_at: None,
        granted_at: 1,
        updated_at: 1,
        follows_mode: true,
    }
}

fn chain(id: &str, connection: &str) -> Chain {
    Chain { id: id.into(), connection: connection.into(), ..Chain::default() }
}

fn entry(subject: &str) -> AuditEntry {
    AuditEntry {
        id: 0,
        at: 1000,
        connection: "ann".into(),
        tool: "superagent_read_files".into(),
        project_id: None,
        subject: subject.into(),
        decision: Decision::Allowed,
        reason: "ok".into(),
        duration_ms: None,
        evidence: None,
        is_change: false,
    }
}
