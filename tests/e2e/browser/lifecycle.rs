//! Our own Chrome: whose tabs are whose, pages and browsers that fail, and what is left at the end.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::Rig;
use crate::assert_contains;
use crate::support::{Client, Home, Server, column, eventually, is_running};

fn scratch_folders(home: &Home) -> Vec<PathBuf> {
    std::fs::read_dir(home.state.join("browser/running")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The `pid` and `port` of the one Chrome that is running.
pub fn launched(home: &Home) -> Value {
    let [scratch] = &scratch_folders(home)[..] else { panic!("{:?}", scratch_folders(home)) };
    serde_json::from_slice(&std::fs::read(scratch.join("launched.json")).unwrap()).unwrap()
}

/// Every process of Chrome's names the scratch folder in its arguments, and so does the watcher.
fn processes(home: &Home) -> Vec<String> {
    let listed = Command::new("ps").args(["-A", "-ww", "-o", "pid=,args="]).output().unwrap().stdout;
    let scratch = home.state.join("browser/running").display().to_string();
    String::from_utf8_lossy(&listed).lines().filter(|line| line.contains(&scratch)).map(Into::into).collect()
}

fn await_nothing_left(home: &Home) {
    eventually(|| (processes(home).is_empty() && scratch_folders(home).is_empty()).then_some(()));
}

fn signal(name: &str, pid: impl ToString) {
    assert!(Command::new("kill").args(["-s", name, &pid.to_string()]).status().unwrap().success());
}

#[test]
fn connections_share_no_cookies_or_tabs_and_lose_theirs_when_revoked() {
    let rig = Rig::new();
    let other = rig.another_client("other");
    let as_other = |command: &str, payload| other.call("chrome_cdp", json!({ "command": command, "payload": payload }));
    rig.open("<script>document.cookie = 'who=first'; localStorage.who = 'first'</script>");
    rig.site.page("/read", "<script>document.title = `[${document.cookie}|${localStorage.who}]`</script>");
    let read = json!({ "url": rig.site.url("/read") });
    assert_contains!(rig.cdp("navigate", read.clone()).text(), "[who=first|first]");
    assert_contains!(as_other("navigate", read).text(), "[|undefined]");

    let mine = column(rig.cdp("list_targets", json!({})).meta("targets"), "id");
    let theirs = column(as_other("list_targets", json!({})).meta("targets"), "id");
    assert!(mine.len() == 1 && theirs.len() == 1 && mine != theirs, "{mine:?} {theirs:?}");
    for command in ["snapshot", "close_tab", "activate"] {
        as_other(command, json!({ "targetId": mine[0] })).expect("not_found");
    }

    rig.site.page("/popup", "<title>Popup</title>");
    rig.open("<a href=/popup target=_blank>Open</a>");
    assert_contains!(rig.cdp("click", json!({ "selector": "a" })).text(), "A new tab opened");
    eventually(|| rig.cdp("list_targets", json!({})).text().contains("Popup").then_some(()));
    assert_eq!(column(as_other("list_targets", json!({})).meta("targets"), "id"), theirs);

    rig.client.call("close_chrome_window", json!({})).text();
    assert_contains!(as_other("evaluate", json!({ "expression": "6 * 7" })).text(), "42");
    rig.home.ok("mcp revoke other browser");
    await_nothing_left(&rig.home);
}

#[test]
fn a_page_that_never_loads_is_usable_and_a_dialog_holds_up_no_call() {
    let rig = Rig::new();
    let start = format!("<title>Slow</title><button onclick=\"this.textContent='Done'\">Go</button>{:2000}", "");
    rig.site.hang("/slow", &start);
    assert_contains!(rig.cdp("navigate", json!({ "url": rig.site.url("/slow") })).text(), "not finished loading");
    rig.cdp("click", json!({ "selector": "button" })).text();
    assert_contains!(rig.cdp("snapshot", json!({})).text(), "Done");

    assert_contains!(rig.open("<script>alert('While loading')</script>"), "While loading");
    assert_contains!(rig.cdp("evaluate", json!({ "expression": "1" })).expect("command_failed"), "handle_dialog");
    assert_contains!(rig.open("<title>Next</title>"), "Next");

    // Half a surrogate pair is not valid in JSON.
    rig.open("<script>for (let i = 0; i < 700; i++) console.log('line', i); console.warn('half \\ud83d')</script>");
    assert_contains!(rig.cdp("console", json!({ "pattern": "half" })).text(), "half \u{FFFD}");
    assert!(!rig.cdp("console", json!({ "pattern": "line 100" })).text().contains("log: line 100"));
}

#[test]
fn a_server_that_never_answers_leaves_the_tab_where_it_was() {
    let (rig, (_open, never)) = (Rig::new(), std::sync::mpsc::channel());
    let never = std::sync::Mutex::new(never);
    rig.site.route("/silent", move |_| never.lock().unwrap().recv().unwrap_or_default());
    rig.open("<p>Still here</p>");
    rig.cdp("navigate", json!({ "url": rig.site.url("/silent") })).expect("timeout");
    assert_contains!(rig.cdp("read_page", json!({})).text(), "Still here");
}

#[test]
fn a_crash_fails_the_call_and_the_next_starts_afresh() {
    let rig = Rig::new();
    let crash = |path: &str, victims: &(dyn Fn() -> Vec<String> + Sync)| {
        let waits = json!({ "expression": format!("fetch('{path}').then(() => new Promise(() => {{}}))") });
        let (site, client) = (&rig.site, &rig.client);
        std::thread::scope(|scope| {
            let call = scope.spawn(|| client.call("chrome_cdp", json!({ "command": "evaluate", "payload": waits })));
            eventually(|| site.hits().iter().any(|hit| hit.contains(path)).then_some(()));
            // A spare renderer may have ended by itself.
            Command::new("kill").args(["-s", "KILL"]).args(victims()).output().unwrap();
            call.join().unwrap().expect("provider_unavailable")
        })
    };
    rig.open("<title>First</title>");
    let (first, running) = (launched(&rig.home), processes(&rig.home));
    let renderers = || {
        let lines = running.iter().filter(|line| line.contains("--type=renderer"));
        lines.map(|line| line.split_whitespace().next().unwrap().to_owned()).collect()
    };
    assert_contains!(crash("/renderer", &renderers), "The page crashed");
    assert_contains!(rig.open("<title>Second</title>"), "Second");
    assert_eq!(launched(&rig.home), first);

    assert_contains!(crash("/browser", &|| vec![first["pid"].to_string()]), "The browser crashed");
    assert_contains!(rig.open("<title>Third</title>"), "Third");
    assert_ne!(launched(&rig.home)["pid"], first["pid"]);
}

#[test]
fn nothing_is_left_after_a_stop_or_a_kill() {
    for name in ["TERM", "KILL"] {
        let rig = Rig::new();
        rig.open("<title>Open</title>");
        assert!(is_running(&launched(&rig.home)["pid"]) && processes(&rig.home).len() > 2);
        let socket = std::fs::read_link(scratch_folders(&rig.home)[0].join("profile/SingletonSocket"));
        signal(name, rig.server.process.id());
        await_nothing_left(&rig.home);
        assert!(!socket.is_ok_and(|socket| socket.parent().unwrap().exists()));
    }
}

#[test]
fn a_chrome_that_is_missing_or_fails_is_named_as_the_cause() {
    let home = Home::new();
    let token = home.token("agent", "write", "browser");
    for (program, cause) in [("/no/such/chrome", "names no program"), ("false", "did not start")] {
        let mut command = home.command("serve --json --port 0 --mcp-auth static-bearer --allow-dangerous");
        command.env("SUPERAGENT_CHROME", program);
        let server = Server::start(command);
        let reply = server.client(&token).call("chrome_cdp", json!({ "command": "navigate", "url": "about:blank" }));
        assert_contains!(reply.expect("provider_unavailable"), cause);
    }
    await_nothing_left(&home);
}
