use serde_json::json;

use super::{bridge, ended, log_bytes, peak_memory, script};
use crate::assert_contains;
use crate::support::{Client, Home, Place, Server, Sleepers, column, eventually};

const WRITE: &str = "workspace_write";

#[test]
fn outcomes_say_only_what_was_checked() {
    for place in [Place::Local, Place::Ssh] {
        let home = Home::on(place);
        let (_server, client) = home.serve_open();
        let expecting = json!({ "safety": WRITE, "expectedArtifacts": ["out.txt"] });
        for (text, more, status, state) in [
            ("true", json!({}), "succeeded", "unverified"),
            ("touch out.txt", json!({}), "failed", "failed"),
            ("true", expecting.clone(), "verification_failed", "artifact_verification_failed"),
            ("ln -s README.md out.txt", expecting.clone(), "verification_failed", "artifact_verification_failed"),
            ("rm out.txt", json!({ "safety": WRITE }), "succeeded", "unverified"),
            ("echo a >out.txt", expecting.clone(), "succeeded", "verified"),
            ("echo a >out.txt", expecting.clone(), "verification_failed", "artifact_verification_failed"),
            ("echo b >out.txt; exit 3", expecting.clone(), "failed", "failed"),
            ("sleep 100", json!({ "timeoutMs": 200 }), "timed_out", "timed_out"),
        ] {
            let job = bridge(&client, "delegate", script(text, more)).record();
            assert_eq!((&job["status"], &job["completionState"]), (&json!(status), &json!(state)), "{text}: {job}");
        }
        home.ok("undo --force");
        assert_eq!(home.read("out.txt"), "a\n");
    }
}

#[test]
fn the_prompt_brings_skills_and_the_plan() {
    let home = Home::new();
    home.write(".agents/skills/tidy/SKILL.md", "---\nname: Tidying\n---\n");
    let (_server, client) = home.serve_open();
    client.call("manage_plan", json!({ "action": "create", "planContent": "Go north.\n- [ ] Pack" })).text();
    let echoed = |more| bridge(&client, "delegate", script("cat", more));
    let prompt = echoed(json!({ "prompt": "Go; $(x)", "skills": ["tidying"] })).record()["outputTail"].clone();
    for part in ["Go; $(x)", "demo/.agents/skills/tidy", "Go north.", "checklist"] {
        assert_contains!(prompt, part);
    }
    assert_eq!(echoed(json!({ "prompt": "Go", "injectArtifacts": false })).record()["outputTail"], "Go");
    let interpreted = bridge(&client, "delegate", json!({ "binary": "bash", "prompt": "echo only" })).record();
    assert_eq!(interpreted["outputTail"], "only\n");
    bridge(&client, "delegate", json!({ "env": { "A": "b" }, "prompt": "Go" })).expect("invalid_arguments");
    echoed(json!({ "skills": ["../"] })).expect("outside_project");
    echoed(json!({ "safety": WRITE, "expectedArtifacts": [".env"] })).expect("protected_path");
    echoed(json!({ "timeoutMs": 7_200_001 })).expect("invalid_arguments");
}

#[test]
fn keys_claims_and_the_limit_hold_across_processes() {
    let home = Home::new();
    let serve = || {
        let mut command = home.command("serve --json --port 0 --allow-dangerous");
        command.env("SUPERAGENT_CLI_BRIDGE_MAX_JOBS", "2");
        Server::start(command)
    };
    let servers = [serve(), serve()];
    let token = home.token("bot", "write", "demo --capabilities read,write,execute");
    let [one, two] = servers.each_ref().map(|server| server.client(&token));
    let request =
        script("sleep 100", json!({ "safety": WRITE, "idempotencyKey": "k", "expectedArtifacts": ["a.txt"] }));
    let jobs = std::thread::scope(|scope| {
        [&one, &two]
            .map(|it| scope.spawn(|| bridge(it, "delegate.start", request.clone()).record()))
            .map(|it| it.join().unwrap())
    });
    assert_eq!(jobs[0]["jobId"], jobs[1]["jobId"]);
    bridge(&one, "delegate.start", script("true", json!({ "idempotencyKey": "k" }))).expect("already_exists");
    let rival = script("true", json!({ "safety": WRITE, "expectedArtifacts": ["./A.txt"] }));
    assert_contains!(bridge(&two, "delegate.start", rival.clone()).expect("already_exists"), "claimed");
    assert_eq!(column(&bridge(&two, "delegate.claims", json!({})).record()["claims"], "path"), ["a.txt"]);

    let second = bridge(&one, "delegate.start", script("sleep 100", json!({}))).record();
    bridge(&two, "delegate.start", script("true", json!({}))).expect("server_busy");
    for job in [&jobs[0], &second] {
        assert_eq!(bridge(&two, "delegate.cancel", json!({ "jobId": job["jobId"] })).record()["status"], "cancelled");
    }
    bridge(&two, "delegate", rival).text();
    assert_eq!(bridge(&one, "delegate.start", request).record()["status"], "cancelled");
}

#[test]
fn cancelling_revoking_and_crashing_leave_no_descendant() {
    let home = Home::new();
    let server = home.serve("--allow-dangerous");
    let grant = "demo --capabilities read,execute";
    let token = home.token("bot", "write", grant);
    let (client, sleepers) = (server.client(&token), Sleepers::new());
    let request = |key: &str| script(&format!("{} wait", sleepers.detached()), json!({ "idempotencyKey": key }));
    let start = |key| {
        let job = bridge(&client, "delegate.start", request(key)).record();
        sleepers.await_all();
        job
    };
    bridge(&client, "delegate.cancel", json!({ "jobId": start("cancel")["jobId"] })).text();
    assert_eq!(sleepers.count(), 0);

    let job = start("revoke");
    home.ok("mcp revoke bot demo");
    eventually(|| (sleepers.count() == 0).then_some(()));
    bridge(&client, "delegate.get", json!({ "jobId": job["jobId"] })).expect("not_found");
    home.ok(&format!("mcp grant bot {grant}"));
    assert_contains!(ended(&client, &job)["reason"], "took back");

    let job = start("crash");
    drop(server);
    eventually(|| (sleepers.count() == 0).then_some(()));
    let server = home.serve("--allow-dangerous");
    let client = server.client(&token);
    assert_eq!(bridge(&client, "delegate.recovery", json!({})).record()["jobs"][0]["jobId"], job["jobId"]);
    assert_eq!(bridge(&client, "delegate.start", request("crash")).record()["status"], "interrupted");
    assert_eq!(bridge(&client, "delegate.cancel", json!({ "jobId": job["jobId"] })).record()["status"], "interrupted");
    assert_eq!(sleepers.count(), 0);
}

#[test]
fn another_connection_neither_sees_nor_touches_a_job() {
    let home = Home::new();
    let (server, mine) = home.serve_open();
    let theirs = server.client(&home.token("other", "admin", "demo --capabilities read,write,execute"));
    let request = script("sleep 100", json!({ "idempotencyKey": "same" }));
    let job = bridge(&mine, "delegate.start", request.clone()).record();
    for action in ["delegate.get", "delegate.tail", "delegate.cancel"] {
        bridge(&theirs, action, json!({ "jobId": job["jobId"] })).expect("not_found");
    }
    assert_eq!(bridge(&theirs, "delegate.jobs", json!({})).record()["jobs"], json!([]));
    assert_ne!(bridge(&theirs, "delegate.start", request).record()["jobId"], job["jobId"]);

    assert_eq!(column(&home.ok("agents list")["agents"], "status"), ["running"; 2]);
    assert_eq!(home.ok(&format!("agents stop {}", job["jobId"]))["status"], "cancelled");
}

#[test]
fn a_profile_needs_its_grant_and_takes_no_arguments() {
    let home = Home::new();
    let (_server, client) = home.serve_open();
    for name in ["codex", " CODEX "] {
        let refusal = bridge(&client, "delegate", json!({ "cli": name, "prompt": "Hello" })).expect("grant_missing");
        assert_contains!(refusal, "delegate:codex");
    }
    bridge(&client, "delegate", json!({ "cli": "../codex", "prompt": "Hello" })).expect("invalid_arguments");
    let connection = client.call("tool_status", json!({})).record()["connection"].clone();
    assert_contains!(home.text(&format!("mcp grant {connection} delegate:codex")), "could read");
    for extra in [json!({ "args": ["--yolo"] }), json!({ "env": { "A": "b" } })] {
        let request = super::with(json!({ "cli": "codex", "prompt": "Hello" }), extra);
        assert_contains!(bridge(&client, "delegate", request).expect("invalid_arguments"), "fixes");
    }
}

#[test]
fn a_worktree_keeps_a_job_out_of_the_project() {
    let home = Home::new();
    for arguments in ["add .", "-c user.name=a -c user.email=a@example.com commit -qm first"] {
        assert!(home.program("git").args(arguments.split(' ')).status().unwrap().success());
    }
    let (server, client) = home.serve_open();
    let terms = json!({ "safety": WRITE, "worktree": true, "expectedArtifacts": ["README.md"] });
    let job = bridge(&client, "delegate", script("echo changed >README.md", terms)).record();
    assert_eq!(job["completionState"], "verified", "{job}");
    assert_eq!(home.read("README.md"), "# Demo\n");
    let read = client.call("read_files", json!({ "projectId": job["projectId"], "files": ["README.md"] }));
    assert_contains!(read.text(), "changed");

    home.write("untracked/a.txt", "");
    let refusal = bridge(&client, "delegate", script("true", json!({ "worktree": true, "cwd": "untracked" })));
    assert_contains!(refusal.expect("not_found"), "the new worktree demo--job-");
    drop(server);
    let (_, refusal) = home.json(r#"mcp call cli_bridge --args '{"action":"delegate.start","binary":"true"}'"#);
    assert_contains!(refusal["error"], "superagent serve");
}

#[test]
fn a_gigabyte_of_output_keeps_memory_flat_and_the_log_bounded() {
    let home = Home::new();
    let (server, client) = home.serve_open();
    bridge(&client, "delegate", script("yes | head -c 1000000", json!({}))).text();
    let before = peak_memory(server.process.id());
    let job = bridge(&client, "delegate", script("yes | head -c 1000000000; echo last", json!({}))).record();
    assert!(ended(&client, &job)["outputTail"].as_str().unwrap().ends_with("y\nlast\n"));
    assert!(peak_memory(server.process.id()) - before < 16 << 10);
    assert!(log_bytes(&home, &job["jobId"]) <= 8 << 20);
    let page = bridge(&client, "delegate.tail", json!({ "jobId": job["jobId"], "offsetBytes": 0 })).record();
    assert!(page["droppedBefore"].as_u64().unwrap() > 990_000_000 && page["hasMore"] == true);
}
