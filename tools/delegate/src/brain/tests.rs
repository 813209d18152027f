//! What depends on the clock or on a damaged store, and the paths and pages under any input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rusqlite::Connection;
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, limits};

use super::contents::CHUNK_BYTES;
use super::files::{AREAS, File, file_path};
use super::request::Request;
use super::sha256;
use super::store::{Book, MIGRATIONS};
use crate::runs::merged;

const DAY: Millis = 24 * 3_600_000;

struct Bench {
    database: Connection,
    now: Millis,
}

impl Bench {
    fn new() -> Self {
        let database = Connection::open_in_memory().unwrap();
        superagent_workspace::database::migrate(&database, MIGRATIONS).unwrap();
        Self { database, now: crate::now() }
    }

    fn with<T>(
        &self,
        action: &str,
        arguments: Value,
        work: impl FnOnce(&Request, &Book) -> Result<T>,
    ) -> Result<T, Code> {
        let request = serde_json::from_value(merged([json!({ "action": action }), arguments])).unwrap();
        let transaction = self.database.unchecked_transaction().unwrap();
        let outcome = work(&request, &Book { database: &transaction, now: self.now, quota: 64 << 20 })
            .map_err(|error| error.code)?;
        transaction.commit().unwrap();
        Ok(outcome)
    }

    fn call(&self, action: &str, arguments: Value) -> Result<Value, Code> {
        self.with(action, arguments, Request::apply)
    }

    #[track_caller]
    fn ok(&self, action: &str, arguments: Value) -> Value {
        self.call(action, arguments).unwrap()
    }
}

fn as_agent(task: &Value, agent: &str) -> Value {
    json!({ "taskId": task["taskId"], "agentCredential": task["credentials"][agent] })
}

#[test]
fn a_challenge_lasts_sixty_seconds() {
    let mut bench = Bench::new();
    let [first, second] = [(); 2].map(|()| json!({ "challenge": bench.ok("cleanup.prepare", json!({}))["challenge"] }));
    bench.now += 59_999;
    bench.ok("cleanup.confirm", first);
    bench.now += 1;
    assert_eq!(bench.call("cleanup.confirm", second), Err(Code::NotFound));
}

#[test]
fn retention_takes_what_is_old_but_for_what_open_tasks_need() {
    let mut bench = Bench::new();
    let emptied = bench.ok("create", json!({}))["sessionId"].take();
    bench.ok("write", json!({ "filePath": "scratch/old", "content": "1" }));
    let done = bench.ok("task.create", json!({ "title": "done" }));
    bench.ok("task.cancel.request", as_agent(&done, "main"));
    bench.ok("task.claim", as_agent(&done, "main"));
    bench.ok("task.status", merged([as_agent(&done, "main"), json!({ "status": "completed" })]));
    bench.ok("create", json!({}));
    bench.ok("write", json!({ "filePath": "evidence/needed", "content": "2" }));
    bench.ok("task.create", json!({ "title": "open", "artifactPaths": ["evidence/NEEDED"] }));
    bench.now += 30 * DAY;
    bench.ok("write", json!({ "filePath": "scratch/new", "content": "3" }));

    assert_eq!(bench.ok("retention.preview", json!({ "days": 90 }))["fileCount"], 0);
    let deleted =
        bench.ok("cleanup.confirm", json!({ "challenge": bench.ok("cleanup.prepare", json!({}))["challenge"] }));
    assert_eq!(deleted["files"], json!([{ "sessionId": emptied, "filePath": "scratch/old", "totalBytes": 1 }]));
    assert_eq!((&deleted["taskCount"], &deleted["sessions"]), (&json!(1), &json!([emptied])));
    let left = bench.ok("metrics", json!({}));
    assert_eq!((&left["files"], &left["tasks"]), (&json!(2), &json!({ "pending": 1 })));
    assert_eq!(bench.database.query_row("SELECT count(*) FROM chunks", [], |row| row.get(0)), Ok(2));
}

#[test]
fn a_credential_lasts_a_day_and_then_holds_nothing() {
    let mut bench = Bench::new();
    let task = bench.ok("task.create", json!({ "title": "t", "agentIds": ["a", "b"] }));
    bench.ok("task.claim", as_agent(&task, "a"));
    bench.now += DAY - 1;
    let rotated = bench.ok("task.credential.rotate", as_agent(&task, "b"));
    let b = json!({ "taskId": task["taskId"], "agentCredential": rotated["agentCredential"] });
    assert_eq!(bench.call("task.claim", b.clone()), Err(Code::AlreadyExists));
    bench.now += 1;
    assert_eq!(bench.call("task.credential.rotate", as_agent(&task, "a")), Err(Code::CapabilityDenied));
    assert_eq!(bench.ok("task.credential.status", b.clone())["agents"][0]["state"], "expired");
    assert_eq!(bench.ok("task.claim", b.clone())["owner"], "b");
    assert_eq!(bench.call("task.transfer", merged([b, json!({ "toAgent": "a" })])), Err(Code::InvalidArguments));
}

#[test]
fn a_launch_that_was_cut_short_keeps_its_key_and_waits_for_recovery() {
    let mut bench = Bench::new();
    let task = bench.ok("task.create", json!({ "title": "t" }));
    let (id, start) =
        (task["taskId"].as_str().unwrap(), merged([as_agent(&task, "main"), json!({ "command": ["ls"] })]));
    let begin = |bench: &Bench| {
        bench.with("task.autostart", start.clone(), |it, book| Ok(book.begin_launch(it, it.work())?.1.key))
    };
    let give_up = |bench: &Bench| bench.with("task.get", json!({}), |_, book| Ok(book.give_up_launch(id)?.summary()));
    let key = begin(&bench);
    assert_eq!((begin(&bench), give_up(&bench)), (key.clone(), Err(Code::ServerBusy)));
    bench.now += 60_000;
    assert_eq!(begin(&bench), Err(Code::OutcomeUnknown));
    assert_eq!(give_up(&bench).unwrap()["launch"]["state"], "not_started");
    assert_eq!(begin(&bench), key);
}

#[test]
fn an_upload_goes_stale_after_a_day() {
    let mut bench = Bench::new();
    bench.ok("transfer.begin", json!({ "filename": "a", "totalBytes": 1, "sha256": sha256("a") }));
    assert_eq!(bench.ok("transfer.gc", json!({}))["removed"], 0);
    bench.now += DAY;
    assert_eq!(bench.ok("transfer.gc", json!({}))["removed"], 1);
    assert_eq!(bench.ok("storage", json!({}))["usedBytes"], 0);
}

#[test]
fn damage_is_found_and_never_handed_on() {
    let bench = Bench::new();
    for name in ["a", "b"] {
        bench.ok("write", json!({ "filename": name, "content": name }));
    }
    bench.database.execute("UPDATE chunks SET bytes = x'61'", []).unwrap();
    assert_eq!(bench.ok("artifact.recover", json!({}))["damaged"], json!(["artifacts/b"]));
    assert_eq!(
        bench.with("read", json!({ "filename": "b" }), |it, book| book.content(&book.requested_file(it)?)),
        Err(Code::FileChanged)
    );
}

#[test]
fn the_largest_records_fit_a_reply() {
    let (bench, wide) = (Bench::new(), |length: usize| "\u{1}".repeat(length));
    let paths: Vec<_> = (10..70).map(|number| format!("scratch/{number}{}", "\"".repeat(502))).collect();
    let tags: Vec<_> = (0..10).map(|number| format!("{number}{}", wide(39))).collect();
    for path in &paths {
        bench.ok("write", json!({ "filePath": path, "content": wide(50_000), "summary": wide(800), "tags": tags }));
    }
    let agents: Vec<_> = (10..22).map(|number| format!("{number:064}")).collect();
    let tasks = [(); 60].map(|()| bench.ok("task.create", json!({ "title": wide(160), "agentIds": agents })));
    let checkpoint = json!({ "note": wide(1000), "nextStep": wide(500), "artifactPaths": paths[..10] });
    let checkpoint = merged([as_agent(&tasks[0], &agents[0]), checkpoint]);
    let mut replies: Vec<_> = (0..10).map(|_| bench.ok("task.resume", checkpoint.clone())).collect();
    let arguments = json!({ "query": "scratch", "everything": true });
    replies.extend(
        ["files", "artifact.search", "task.list", "cleanup.prepare"].map(|action| bench.ok(action, arguments.clone())),
    );
    replies.extend(["read", "artifact.read"].map(|action| bench.ok(action, json!({ "filePath": paths[0] }))));
    assert!(replies.iter().all(|reply| reply.to_string().len() <= limits::REPLY_BYTES));

    let (mut offset, mut listed) = (json!(0), 0);
    while !offset.is_null() {
        let mut page = bench.ok("files", json!({ "offset": offset }));
        (offset, listed) = (page["nextOffset"].take(), listed + page["files"].as_array().unwrap().len());
    }
    assert_eq!(listed, paths.len());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn a_path_is_refused_or_plain_and_in_an_area(given in r"(scratch|Evidence|x)?(/|/a|/é|/\.|/\.\.|\\|\n){0,4}") {
        if let Ok(path) = file_path(&given) {
            let (area, rest) = path.split_once('/').unwrap();
            prop_assert!(AREAS.contains(&area) && rest.split('/').all(|name| ["a", "é"].contains(&name)));
            prop_assert_eq!(file_path(&path), Ok(path));
        }
    }

    #[test]
    fn any_range_of_any_parts_reads_back(cut in 0..2 * CHUNK_BYTES, offset in 0..3 * CHUNK_BYTES, most in 0..2 * CHUNK_BYTES) {
        let content = b"0123456".repeat(CHUNK_BYTES / 3);
        let read = Bench::new().with("read", json!({}), |_, book| {
            let file = File::default();
            book.append(&file, &content[..cut])?;
            book.append(&file, &content[cut..])?;
            book.bytes(&file, offset, most)
        });
        prop_assert!(read.unwrap() == content[offset.min(content.len())..(offset + most).min(content.len())]);
    }
}
