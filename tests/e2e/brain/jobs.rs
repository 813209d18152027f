//! Jobs that Brain starts, and what is promoted from them.

use serde_json::{Value, json};

use super::{ABC_SHA256, Brain, as_agent, connect, serve, with};
use crate::assert_contains;
use crate::support::{Home, Http, column, eventually};

fn script(text: &str, expected: &[&str]) -> Value {
    json!({ "command": ["sh", "-c", text], "expectedArtifacts": expected })
}

fn ended(client: &Http, job: &Value) -> Value {
    client.does("delegate.get", json!({ "jobId": job["jobId"], "wait": true }))
}

#[test]
fn a_verified_jobs_outputs_are_promoted_all_or_not_at_all() {
    let home = Home::new();
    let (server, client) = serve(&home);
    let unverified = ended(&client, &client.does("delegate.start", script("echo hello", &[])));
    let unverified = json!({ "jobId": unverified["jobId"] });
    assert_contains!(client.does("delegate.tail", unverified.clone())["output"], "hello");
    assert_contains!(client.brain("delegate.promote", unverified).expect("invalid_arguments"), "unverified");

    let job = client.does("delegate.start", script("printf abc > a; mkdir out; printf b > out/b", &["a", "out/b"]));
    assert_eq!(ended(&client, &job)["completionState"], "verified");
    let job = json!({ "jobId": job["jobId"] });
    connect(&home, &server, "other").brain("delegate.promote.batch", job.clone()).expect("not_found");
    client
        .brain("delegate.promote", with(&job, json!({ "sourceArtifactPath": "README.md" })))
        .expect("invalid_arguments");
    home.write("out/b", "edited");
    client.brain("delegate.promote.batch", job.clone()).expect("file_changed");
    home.write("out/b", "b");
    client.store("artifacts/out/b", "mine");
    client.brain("delegate.promote.batch", with(&job, json!({ "overwrite": true }))).expect("already_exists");
    assert_eq!(column(&client.does("files", json!({}))["files"], "filePath"), ["artifacts/out/b"]);

    let batch = client.does("delegate.promote.batch", with(&job, json!({ "filePath": "evidence/run" })));
    assert_eq!(column(&batch["files"], "filePath"), ["evidence/run/a", "evidence/run/out/b"]);
    let one = client.does("delegate.promote", with(&job, json!({ "sourceArtifactPath": "./a" })))["files"][0].take();
    assert_eq!(
        [&one["filePath"], &one["sha256"], &one["jobId"]],
        [&json!("artifacts/a"), &json!(ABC_SHA256), &job["jobId"]]
    );
    home.ok("mcp grant bot demo --capabilities execute");
    client.brain("delegate.promote.batch", job).expect("capability_denied");
    home.ok("mcp grant bot demo --capabilities read");
    client.brain("delegate.start", script("true", &[])).expect("capability_denied");
}

#[test]
fn a_task_starts_once_and_is_retried_only_when_asked() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    let task = client.does("task.create", json!({ "title": "Write the report", "nextStep": "Be brief" }));
    let (agent, work) =
        (as_agent(&task, "main"), script("echo run >> runs; test -e ready && cat > report", &["report"]));
    let start = with(&agent, work);
    client.brain("task.delegate.start", start.clone()).expect("capability_denied");
    let jobs = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| client.does("task.autostart", start.clone())))
            .map(|it| it.join().unwrap()["job"].take())
    });
    assert!(jobs.iter().all(|job| job["jobId"] == jobs[0]["jobId"]));
    ended(&client, &jobs[0]);
    client.brain("task.autostart", with(&agent, script("true", &[]))).expect("already_exists");
    client.brain("task.status", with(&agent, json!({ "status": "completed" }))).expect("invalid_arguments");
    let retry = with(&agent, json!({ "confirm": true }));
    client.brain("task.retry", retry.clone()).expect("already_exists");
    let failed = client.does("task.reconcile.all", json!({}))["tasks"][0].take();
    assert_eq!((&failed["status"], &failed["launch"]["state"]), (&json!("blocked"), &json!("failed")));
    assert_eq!(client.does("task.autostart", start)["job"]["jobId"], jobs[0]["jobId"]);

    client.brain("task.retry", agent.clone()).expect("invalid_arguments");
    client.brain("task.retry", with(&retry, json!({ "safety": "read_only" }))).expect("invalid_arguments");
    home.write("ready", "");
    home.ok("mcp grant bot demo --capabilities read,write --ask execute");
    let held = client.brain("task.retry", retry.clone());
    held.expect("approval_required");
    assert_eq!(client.does("task.launch.inspect", agent.clone())["launch"]["attempt"], 1);
    home.ok(&format!("mcp approvals approve {}", held.meta("approvalId")));
    ended(&client, &client.does("task.retry", retry)["job"]);
    assert_eq!(client.does("task.reconcile", agent)["status"], "completed");
    assert_eq!([home.read("runs"), home.read("report")], ["run\nrun\n", "Write the report\n\nNext: Be brief"]);
}

#[test]
fn a_crash_blocks_the_task_and_cancelling_stops_its_job() {
    let home = Home::new();
    let (server, client) = serve(&home);
    let agent = as_agent(&client.does("task.create", json!({ "title": "t" })), "main");
    let start = with(&agent, script("echo run >> runs; exec sleep 30", &["runs"]));
    let has_run = |times: usize| {
        eventually(|| std::fs::read_to_string(home.demo.join("runs")).ok().filter(|runs| runs.lines().count() == times))
    };
    let first = client.does("task.autostart", start.clone())["job"].take();
    has_run(1);
    drop(server);

    let server = home.serve("--allow-dangerous");
    let client = server.client(&client.token);
    assert_eq!(client.does("task.autostart", start)["job"]["jobId"], first["jobId"]);
    let confirmed = with(&agent, json!({ "confirm": true }));
    let recovered = client.does("task.launch.recover", confirmed.clone());
    assert_eq!((&recovered["status"], &recovered["launch"]["state"]), (&json!("blocked"), &json!("interrupted")));
    client.does("task.retry", confirmed);
    has_run(2);
    let cancelled = client.does("task.cancel.request", agent);
    assert_eq!([&cancelled["status"], &cancelled["job"]["status"]], ["cancelled"; 2]);
    assert_eq!(client.does("delegate.jobs", json!({}))["total"], 2);
}
