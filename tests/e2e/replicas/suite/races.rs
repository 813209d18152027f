//! Writers in several processes at once.

use futures::future::join_all;
use superagent_auth::Store as _;
use superagent_core::Grant;
use superagent_store::{ApprovalRequest, ApprovalState, AuditFilter, Store};

use super::records::{SETTINGS, session};
use super::{chain, connect, entries, entry, grant, project};

const RACERS: usize = 16;

/// How many of the racers `attempt` says true for.
async fn winners(stores: &[Store], attempt: impl AsyncFn(&Store, String) -> bool) -> usize {
    let racers = stores.iter().cycle().zip(0..RACERS).map(|(store, racer)| attempt(store, format!("r{racer}")));
    join_all(racers).await.into_iter().filter(|won| *won).count()
}

fn request(id: &str, digest: &str, connection: &str) -> ApprovalRequest {
    ApprovalRequest {
        id: id.into(),
        connection: connection.into(),
        digest: digest.into(),
        tool: "tool".into(),
        project_id: None,
        reason: "ask".into(),
        preview: "diff".into(),
        created_at: 1,
        expires_at: 99,
        passes: vec![],
    }
}

pub async fn caps_hold(stores: &[Store]) {
    connect(&stores[0], "cat").await;
    let ask =
        async |store: &Store, id: String| store.request_approval(&request(&id, &id, "cat"), 3).await.unwrap().is_some();
    assert_eq!(winners(stores, ask).await, 3);
    assert_eq!(winners(stores, async |store, id| store.add_chain(&chain(&id, "cat"), 2).await.is_ok()).await, 2);

    let add = async |store: &Store, name: String| store.add_upstream(&name, SETTINGS, "", "").await.is_ok();
    assert_eq!(winners(stores, add).await, RACERS);
    let upstreams = stores[0].snapshot().await.unwrap().upstreams;
    assert!(upstreams.is_sorted_by(|older, newer| older.version < newer.version), "{upstreams:?}");
}

pub async fn one_wins(stores: &[Store]) {
    let store = &stores[0];
    assert_eq!(winners(stores, async |store, _| store.add_project(&project("raced")).await.is_ok()).await, 1);
    assert_eq!(winners(stores, async |store, mark| store.claim_key_mark(&mark).await.unwrap()).await, 1);
    assert_eq!(winners(stores, async |store, _| store.update_chain(&chain("two", "ann")).await.is_ok()).await, 1);
    let sky = store.upstream("sky").await.unwrap().unwrap().upstream;
    assert_eq!(winners(stores, async |store, items| store.update_upstream(&sky, &items).await.is_ok()).await, 1);
    let amended = Grant { updated_at: 2, ..grant("lib", "read") };
    assert_eq!(winners(stores, async |store, _| store.amend_grant("ann", &amended, 1).await.unwrap()).await, 1);

    for code in ["code", "spare"] {
        store.add_approval_code(code, 9, 1).await.unwrap();
    }
    assert_eq!(winners(stores, async |store, by| store.claim_approval_code("code", &by, 1).await.unwrap()).await, 1);
    assert_eq!(winners(stores, async |store, by| store.spend_approval_code(&by).await.unwrap()).await, 1);
    store.add_session(&session("s3", "ann", 0), 1).await.unwrap();
    assert_eq!(
        winners(stores, async |store, _| store.advance_session(&session("s3", "ann", 1)).await.unwrap()).await,
        1
    );

    let ask = async |store: &Store, id: String| {
        let id = format!("same-{id}");
        store.request_approval(&request(&id, "same", "ann"), 9).await.unwrap().unwrap() == id
    };
    assert_eq!(winners(stores, ask).await, 1);
    let id = store.pending_approvals(1).await.unwrap().into_iter().find(|it| it.digest == "same").unwrap().id;
    let approved = ApprovalState::Approved;
    assert_eq!(winners(stores, async |store, _| store.answer_approval(&id, approved, 1).await.unwrap()).await, 1);
    assert_eq!(winners(stores, async |store, _| store.take_approval(&id, 1).await.unwrap() == approved).await, 1);
}

/// A long batch takes its ids before a short one does, and would commit after it.
pub async fn a_follower_misses_no_audit_entry(stores: &[Store]) {
    let mut after = entries(&stores[0], AuditFilter::default()).await.pop().unwrap().id;
    let (batch, written) = (vec![entry("long"); 200], std::cell::Cell::new(None));
    let write = async {
        let both = async |store: &Store, racer: String| {
            store.append_audit(&batch[..if racer.len() == 2 { 200 } else { 1 }]).await.unwrap();
            store.begin_audit(&entry("short")).await.is_ok()
        };
        written.set(Some(winners(stores, both).await + 10 * 200 + 6));
    };
    let mut seen = 0;
    let follow = async {
        loop {
            let is_last = written.get().is_some();
            let (new, latest) =
                stores[1].audit(&AuditFilter { after: Some(after), limit: 9999, ..Default::default() }).await.unwrap();
            (seen, after) = (seen + new.len(), latest);
            if is_last {
                break;
            }
        }
    };
    tokio::join!(write, follow);
    assert_eq!(Some(seen), written.get());
}
