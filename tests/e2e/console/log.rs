//! Following, exporting and pruning the audit log, and the server's own log.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Server, column};

fn store(home: &Home) -> rusqlite::Connection {
    rusqlite::Connection::open(home.state.join("control.db")).unwrap()
}

/// Every tenth is a change. The first `old` are from long ago.
fn fill(home: &Home, count: u32, old: u32) {
    home.ok("status");
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
        INSERT INTO audit (at, connection, tool, subject, decision, reason, is_change)
        SELECT IIF(i <= ?2, 0, unixepoch() * 1000), 'c-1', 'superagent_read_files', 'file_' || i, 'allowed', 'ok', i % 10 = 0 FROM n";
    store(home).execute(fill, [count, old]).unwrap();
}

#[test]
fn the_log_is_filtered_exported_and_pruned() {
    let home = Home::new();
    fill(&home, 2500, 15);
    let subjects = |filter: &str| column(&home.ok(&format!("mcp audit {filter}"))["audit"], "subject");
    assert_eq!(subjects("--grep FILE_2500 --tool read_files"), ["file_2500"]);
    assert_eq!([subjects("--grep f%1"), subjects("--grep fil__1"), subjects("--tool read")].concat(), [""; 0]);
    let exported = || -> Vec<i64> {
        let lines = home.text("mcp audit --export --tool read_files");
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_i64().unwrap()).collect()
    };
    assert_eq!(exported(), (1..=2500).collect::<Vec<_>>());

    home.ok("mcp audit --keep-days 30");
    assert_eq!(exported()[0], 16);
    // The two calls that set the limits are entries 2501 and 2502.
    assert_contains!(home.text("mcp audit --keep-entries 100"), "30 days, and 100 entries");
    assert_eq!(exported(), (1503..=2500).filter(|id| *id > 2402 || id % 10 == 0).collect::<Vec<_>>());
}

#[test]
fn following_shows_each_call_as_text_and_a_long_one_again() {
    let home = Home::new();
    let (_server, client) = home.serve_open();
    client.read("first\u{202e}\u{e0041}\u{2060}\x1b[2J");
    let mut process = home.command("mcp audit --follow").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let _follower = Server { process, ready: Value::Null };
    assert_contains!(lines.find(|line| line.contains("first")).unwrap(), r"first\u{202e}\u{e0041}\u{2060}\u{1b}[2J");
    std::thread::scope(|scope| {
        scope.spawn(|| client.exec("until test -e go; do sleep 0.02; done").text());
        assert_contains!(lines.find(|line| line.contains("exec_command")).unwrap(), "started");
        home.write("go", "");
    });
    assert_contains!(lines.next().unwrap(), " ok ");
}

#[test]
fn following_refusals_shows_one_that_comes_after_a_calls_start() {
    let home = Home::new();
    let mut command = home.command("serve --json --port 0 --mcp-auth static-bearer --allow-dangerous");
    command.env("SUPERAGENT_APPROVAL_WAIT", "1s");
    let server = Server::start(command);
    let client = server.client(server.field("token"));
    client.read("../outside");
    let mut process = home.command("mcp audit --follow --denied").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let _follower = Server { process, ready: Value::Null };
    assert_contains!(lines.next().unwrap(), "outside_project");
    client.read("README.md").text();
    client.write(".mcp.json", "{}").expect("approval_required");
    client.read("../outside");
    assert_contains!(lines.take(2).collect::<String>(), "approval_required");
}

#[test]
fn logs_can_be_json() {
    let home = Home::new();
    let mut command = home.command("mcp call list_projects");
    let logged =
        command.envs([("SUPERAGENT_LOG", "superagent=info"), ("SUPERAGENT_LOG_FORMAT", "JSON")]).output().unwrap();
    let event: Value = serde_json::from_slice(&logged.stderr).unwrap();
    assert_eq!(
        [&event["level"], &event["tool"], &event["reason"]],
        [&json!("INFO"), &json!("superagent_list_projects"), &json!("ok")]
    );
}

#[test]
fn a_store_from_before_the_console_keeps_its_log_and_approvals() {
    let home = Home::new();
    std::fs::create_dir_all(&home.state).unwrap();
    let migrations = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../gateway/store/migrations");
    for name in ["0001_control", "0002_chains", "0003_upstreams", "0004_browsing"] {
        store(&home).execute_batch(&std::fs::read_to_string(migrations.join(format!("{name}.sql"))).unwrap()).unwrap();
    }
    let rows = "INSERT INTO audit VALUES (1, 5, 'owner', 'old', NULL, 'kept', 'allowed', 'ok', 7);
        INSERT INTO approvals VALUES ('a-1', 'owner', 'd', 'old', NULL, 'why', 'what', 'pending', 5, 9e15); PRAGMA user_version = 4";
    store(&home).execute_batch(rows).unwrap();
    assert_eq!(column(&home.ok("mcp audit")["audit"], "subject"), ["kept"]);
    assert_eq!(column(&home.ok("mcp approvals list")["approvals"], "id"), ["a-1"]);
}
