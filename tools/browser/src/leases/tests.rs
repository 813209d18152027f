use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use superagent_core::{Code, Millis};

use super::ledger::{CLAIMS_PER_CONNECTION, Ledger};
use super::queue::{LONGEST_TURN, PLACES, Queue, Ticket};
use super::seat::{Caller, Key, MEMBER_TERM, OWNER_TERM, Role, agent_of, hash};
use super::sharing::{REQUEST_TERM, Status};
use super::store::{Desk, Store};
use super::{Bearer, Use, Visit};

fn caller(connection: &str, now: Millis) -> Caller {
    Caller { connection: connection.to_owned(), agent: None, token_hash: None, now }
}

/// Ann owns the tab `t` since time 0.
fn claimed(key: Option<Key>) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.refresh("first", 0).unwrap();
    ledger.claim("t", String::new(), &caller("ann", 0), key).unwrap();
    ledger
}

fn join(ledger: &mut Ledger, connection: &str, role: Role) {
    let claim = ledger.claims.get_mut("t").unwrap();
    claim.ask(&caller(connection, 0), role, connection.to_owned()).unwrap();
    claim.answer(&caller("ann", 0), connection, Status::Approved, None).unwrap();
}

fn visit(purpose: Use) -> Visit {
    Visit { target: "t".to_owned(), purpose, needs_seat: true, expected_revision: None }
}

fn check(ledger: &mut Ledger, caller: &Caller, purpose: Use) -> Result<(), Code> {
    ledger.refresh("first", caller.now).unwrap();
    ledger.check(&visit(purpose), caller).map_err(|error| error.code)
}

#[test]
fn seats_end_on_time_and_a_member_does_not_keep_the_claim_alive() {
    let mut ledger = claimed(None);
    join(&mut ledger, "bob", Role::Contributor);
    join(&mut ledger, "cat", Role::Observer);
    assert_eq!(check(&mut ledger, &caller("cat", MEMBER_TERM - 1), Use::Observe), Ok(()));
    ledger.claims.get_mut("t").unwrap().renew(&caller("bob", MEMBER_TERM - 1)).unwrap();
    assert_eq!(check(&mut ledger, &caller("cat", MEMBER_TERM), Use::Observe), Err(Code::CapabilityDenied));
    assert_eq!(check(&mut ledger, &caller("bob", MEMBER_TERM), Use::Act), Ok(()));
    ledger.claims.get_mut("t").unwrap().renew(&caller("bob", 2 * MEMBER_TERM - 2)).unwrap();
    assert_eq!(check(&mut ledger, &caller("ann", OWNER_TERM - 1), Use::Act), Ok(()));
    assert_eq!(check(&mut ledger, &caller("bob", OWNER_TERM), Use::Observe), Err(Code::NotFound));
    assert!(ledger.claimed("t", &caller("ann", OWNER_TERM)).unwrap_err().message.contains("expired"));
    assert_eq!(ledger.claim("t", String::new(), &caller("bob", OWNER_TERM), None).unwrap().generation, 2);
}

#[test]
fn an_approval_is_of_the_request_that_the_owner_saw_while_it_lasts() {
    let mut claim = claimed(None).claims.remove("t").unwrap();
    let (ann, bob) = (caller("ann", 0), caller("bob", 0));
    claim.ask(&bob, Role::Observer, "modest".to_owned()).unwrap();
    claim.ask(&bob, Role::Contributor, "bold".to_owned()).unwrap();
    assert_eq!(claim.answer(&ann, "modest", Status::Approved, None).unwrap_err().code, Code::NotFound);
    claim.expire(REQUEST_TERM - 1);
    let lowered = claim.clone().answer(&ann, "bold", Status::Approved, Some(Role::Observer)).unwrap();
    assert_eq!(lowered.role, Role::Observer);
    claim.expire(REQUEST_TERM);
    assert_eq!(claim.answer(&ann, "bold", Status::Approved, None).unwrap_err().code, Code::NotFound);
}

#[test]
fn rights_that_end_in_the_line_are_not_used() {
    let mut ledger = claimed(None);
    join(&mut ledger, "bob", Role::Contributor);
    ledger.queues.entry("t".to_owned()).or_default().join(Ticket::new("place", 5, 0, 1000), |_| true).unwrap();
    ledger.claims.get_mut("t").unwrap().share(&caller("ann", 0), false).unwrap();
    let refused = ledger.start(&visit(Use::Act), &caller("bob", 0), "place", |_| true).err();
    assert_eq!(refused.map(|error| error.code), Some(Code::CapabilityDenied));
}

#[test]
fn a_call_from_before_a_restart_leaves_newer_claims_alone() {
    let mut ledger = claimed(None);
    ledger.refresh("second", 1).unwrap();
    ledger.claim("t", String::new(), &caller("bob", 1), None).unwrap();
    assert!(ledger.refresh("first", 2).is_err());
    assert_eq!(ledger.claims["t"].owner.connection, "bob");
}

#[test]
fn a_token_works_only_for_its_connection_and_agent() {
    let mut ledger = claimed(Some(Key { token_hash: hash("secret"), issuer: String::new() }));
    let bearing = |connection, token| Caller { token_hash: Some(hash(token)), ..caller(connection, 0) };
    assert_eq!(check(&mut ledger, &bearing("ann", "secret"), Use::Act), Ok(()));
    let renamed = Caller { agent: Some("other".to_owned()), ..bearing("ann", "secret") };
    for wrong in [bearing("bob", "secret"), bearing("ann", "guess"), caller("ann", 0), renamed] {
        assert_eq!(check(&mut ledger, &wrong, Use::Observe), Err(Code::CapabilityDenied));
    }
    assert!(Caller::new("bob", &Bearer { agent_id: Some(agent_of("ann")), ..Bearer::default() }).is_err());
}

#[test]
fn claims_and_queues_are_bounded() {
    let mut ledger = claimed(None);
    let claims = (0..100).filter(|n| ledger.claim(&n.to_string(), String::new(), &caller("bob", 0), None).is_ok());
    assert_eq!(claims.count(), CLAIMS_PER_CONNECTION);
    let mut queue = Queue::default();
    let places = (0..200).filter(|n| queue.join(Ticket::new(&n.to_string(), 5, 0, 1000), |_| true).is_ok());
    assert_eq!(places.count(), PLACES);
    assert!(queue.start("0", 0, |_| true));
    assert_eq!([queue.expire(LONGEST_TURN - 1), queue.expire(LONGEST_TURN)], [1, 0]);
}

#[test]
fn one_that_has_waited_is_not_overtaken() {
    for (arrival, overtakes) in [(1_999, true), (2_000, false)] {
        let mut queue = Queue::default();
        queue.join(Ticket::new("patient", 9, 0, 8000), |_| true).unwrap();
        queue.join(Ticket::new("urgent", 0, arrival, 8000), |_| true).unwrap();
        assert_eq!(queue.start("urgent", arrival, |_| true), overtakes);
    }
}

#[tokio::test]
async fn a_store_from_a_newer_release_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("leases.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&path).unwrap();
    let store = Store::new(folder.path()).into();
    let desk = Desk { store, port: Some(1), identity: "first".to_owned(), caller: caller("ann", 0) };
    assert_eq!(desk.update(|_, _| Ok(())).await.unwrap_err().code, Code::UnsupportedOperation);
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn the_living_are_served_one_at_a_time_by_priority_then_arrival(
        arrivals in prop::collection::vec((0..10u8, any::<bool>()), 0..30),
    ) {
        let mut queue = Queue::default();
        queue.join(Ticket::new("running", 9, 0, 0), |_| true).unwrap();
        prop_assert!(queue.start("running", 0, |_| true));
        for (number, (priority, _)) in arrivals.iter().enumerate() {
            queue.join(Ticket::new(&number.to_string(), *priority, 0, 1000), |_| true).unwrap();
            prop_assert!(!queue.start(&number.to_string(), 0, |_| true));
        }
        let mut living: Vec<_> = (0..arrivals.len()).filter(|number| arrivals[*number].1).collect();
        living.sort_by_key(|number| arrivals[*number].0);
        let mut living: Vec<_> = living.iter().map(usize::to_string).collect();
        while !living.is_empty() {
            let is_held = |name: &str| living.iter().any(|it| it == name);
            let started: Vec<_> = living.iter().rev().filter(|name| queue.start(name, 0, is_held)).collect();
            prop_assert_eq!(started, [&living[0]]);
            living.remove(0);
        }
    }
}
