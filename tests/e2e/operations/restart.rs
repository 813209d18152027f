//! `core status` and `core restart`.

use std::thread;

use serde_json::{Value, json};

use super::{built_binary, output, write_script};
use crate::assert_contains;
use crate::delegate::Tidy;
use crate::support::{Client, Home, Http, Server, SignIn, Sleepers, column, eventually, is_running};

const HELD: &str = "touch started; until test -e go; do sleep 0.02; done; echo finished";

fn until_exists(home: &Home, path: &str) {
    eventually(|| home.demo.join(path).exists().then_some(()));
}

#[test]
fn a_restart_keeps_the_process_the_ports_and_the_tokens_and_loses_no_call() {
    let home = Home::new();
    assert_eq!((&home.ok("core status")["running"], home.json("core restart").0), (&json!(false), 4));
    let server = home.serve("--allow-dangerous");
    let sign_in = SignIn::new(&server);
    let tokens = sign_in.complete(&home);
    let signed_in = server.client(tokens.access());
    let client = server.client(&home.token("builder", "write", "demo --capabilities read,write,execute"));
    let (before, console_port) = (home.ok("core status"), home.ok("status")["consolePort"].clone());

    let after = thread::scope(|scope| {
        let running = scope.spawn(|| client.exec(HELD));
        until_exists(&home, "started");
        let restart = scope.spawn(|| home.ok("core restart"));
        let draining = eventually(|| Some(home.ok("core status")).filter(|status| status["draining"] == true));
        assert_eq!(column(&draining["wouldEnd"], "what"), [HELD]);
        assert_eq!(home.json("core restart").1["code"], "already_exists");
        let arriving = scope.spawn(|| signed_in.read("README.md"));
        home.write("go", "");
        assert_contains!(running.join().unwrap().text(), "finished");
        assert_contains!(arriving.join().unwrap().text(), "# Demo");
        restart.join().unwrap()
    });

    assert_eq!((&after["pid"], &after["url"]), (&json!(server.process.id()), &before["url"]));
    assert_ne!(after["startedAt"], before["startedAt"]);
    assert_eq!(home.ok("status")["consolePort"], console_port);
    assert_contains!(home.text("core restart"), "Restarted");
    server.client(sign_in.refresh(&tokens).access()).read("README.md").text();
    assert_contains!(client.exec("echo still dangerous").text(), "still dangerous");
    home.ok("stop");
    assert!(std::net::TcpStream::connect(("127.0.0.1", server.port())).is_err(), "a descriptor of the port is left");
}

#[test]
fn background_work_is_named_and_ends_only_by_force() {
    let (home, sleepers) = (Home::new(), Sleepers::new());
    let (_server, client) = home.serve_open();
    client.exec(&sleepers.detached()).text();
    sleepers.await_all();
    let job = json!({ "action": "delegate.start", "cli": "custom", "binary": "sleep", "args": ["100"] });
    let job = home.ok(&format!("mcp call superagent_cli_bridge --args '{job}'"))["result"]["structuredContent"].take();
    let status = home.ok("core status");
    assert_eq!(column(&status["wouldEnd"], "kind"), ["command", "job"]);
    assert_contains!(home.text("core status"), "sleep 120");

    let (code, refused) = home.json("core restart");
    assert_eq!((code, &refused["wouldEnd"]), (1, &status["wouldEnd"]));
    for part in ["sleep 120", job["jobId"].as_str().unwrap(), "--force"] {
        assert_contains!(refused["error"], part);
    }
    assert_eq!(home.ok("core restart --dry-run")["wouldEnd"], status["wouldEnd"]);
    assert_eq!((&home.ok("core status")["startedAt"], sleepers.count()), (&status["startedAt"], 2));

    thread::scope(|scope| {
        let running = scope.spawn(|| client.exec(HELD));
        until_exists(&home, "started");
        assert_eq!(
            column(&home.ok("core restart --force --drain 10ms")["ended"], "kind"),
            ["command", "job", "command"]
        );
        assert!(!running.join().unwrap().any_text().contains("\nfinished"));
    });
    assert_eq!((&home.ok("core status")["wouldEnd"], sleepers.count()), (&json!([]), 0));
}

#[test]
fn a_terminal_session_is_no_obstacle_and_goes_on() {
    let home = Home::new();
    let (_server, _tidy) = (home.serve(""), Tidy(&home));
    let session = json!({
        "action": "session.create", "safety": "workspace_write",
        "cli": "custom", "binary": "bash", "args": ["-c", format!("{HELD} >done")],
    });
    home.ok(&format!("mcp call superagent_cli_bridge --args '{session}'"));
    until_exists(&home, "started");
    assert_eq!(home.ok("core restart")["ended"], json!([]));
    home.write("go", "");
    until_exists(&home, "done");
}

#[test]
fn only_a_binary_that_starts_and_opens_the_store_takes_over() {
    let home = Home::new();
    let (installed, binary) = (home.path.join("superagent"), built_binary(&home));
    std::os::unix::fs::symlink(&binary, &installed).unwrap();
    let mut command = home.program(&installed);
    command.args(["serve", "--json", "--port", "0", "--mcp-auth", "static-bearer"]);
    let server = Server::start(command);
    let (client, before) = (server.client(server.field("token")), home.ok("core status"));
    let refusal = |arguments: &str| {
        let (code, line) = home.json(&format!("core restart {arguments}"));
        assert_eq!((code, &line["code"]), (1, &json!("command_failed")), "{line}");
        assert_eq!(home.ok("core status")["startedAt"], before["startedAt"]);
        client.read("README.md").text();
        line["error"].to_string()
    };
    assert_contains!(refusal("--binary missing"), "could not be run");
    std::fs::remove_file(&installed).unwrap();
    write_script(&home, &installed, "echo hello");
    assert_contains!(refusal(""), "did not answer as Superagent");

    write_script(&home, &installed, &format!("echo ran >>\"$HOME/runs\"; exec '{}' \"$@\"", binary.display()));
    let store = rusqlite::Connection::open(home.state.join("control.db")).unwrap();
    let format: u32 = store.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    store.pragma_update(None, "user_version", 9999).unwrap();
    assert_contains!(refusal(""), "newer release");
    store.pragma_update(None, "user_version", format).unwrap();

    assert_eq!(home.ok("core restart")["pid"], before["pid"]);
    assert_eq!(home.read(home.path.join("runs")), "ran\n".repeat(3), "two trials, and the takeover");
    client.read("README.md").text();
}

#[test]
fn a_stop_during_the_drain_wins() {
    let home = Home::new();
    let (server, client) = home.serve_open();
    thread::scope(|scope| {
        scope.spawn(|| client.exec(HELD));
        until_exists(&home, "started");
        let restart = scope.spawn(|| home.json("core restart"));
        eventually(|| (home.ok("core status")["draining"] == true).then_some(()));
        home.ok("stop");
        assert_eq!(restart.join().unwrap().1["code"], "start_failed");
    });
    eventually(|| (!is_running(&server.process.id().into())).then_some(()));
}

#[test]
fn a_tunnel_keeps_its_url_and_its_server() {
    struct Stopping<'a>(&'a Home);
    impl Drop for Stopping<'_> {
        fn drop(&mut self) {
            let _ = self.0.command("mcp tunnel stop").output();
        }
    }
    let home = Home::new();
    let _stopping = Stopping(&home);
    home.write(home.path.join("stand-in/cloudflared.json"), "{}");
    let mut start = home.command("--json mcp tunnel start --port 0");
    start.env("PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/stand-ins:/usr/bin:/bin"));
    let started: Value = serde_json::from_str(&output(&mut start)).unwrap();

    assert_eq!(home.ok("core restart")["url"], started["url"]);
    let only_run: Value = serde_json::from_str(&home.read(home.path.join("stand-in/cloudflared.runs"))).unwrap();
    let url = format!("http://127.0.0.1:{}/mcp", only_run["edgePort"]);
    Http { url, token: started["token"].as_str().unwrap().to_owned() }.read("README.md").text();
    assert_eq!(home.ok("mcp tunnel stop")["serverStopped"], true);
}
