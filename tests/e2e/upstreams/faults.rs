//! Upstreams that are odd, slow, noisy or dead.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Http, Reply, Server, Sleepers, eventually, is_running};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stand-ins/faulty_server.py");

/// A gateway, and a client that is granted each upstream. An upstream is named after its manner.
struct Rig {
    server: Server,
    client: Http,
    home: Home,
}

impl Rig {
    fn new() -> Self {
        Self::idling_after("10m")
    }

    fn idling_after(idle: &str) -> Self {
        let home = Home::new();
        let mut serve = home.command("serve --json --port 0 --mcp-auth static-bearer --allow-dangerous");
        serve.env("SUPERAGENT_UPSTREAM_IDLE", idle).env("PRIVATE", "the gateway's own");
        let server = Server::start(serve);
        Self { client: server.client(&home.token("agent", "admin", "")), server, home }
    }

    fn add(&self, manner: &str) {
        self.home.ok(&format!("mcp add {manner} --env KEY=sesame-1234 -- python3 '{SCRIPT}' {manner}"));
        self.grant(manner);
    }

    fn add_http(&self, manner: &str) -> Server {
        let upstream = self.listen(manner);
        self.home.ok(&format!("mcp add-http {manner} {} --header 'X-Key: sesame'", upstream.at("/mcp")));
        self.grant(manner);
        upstream
    }

    fn listen(&self, manner: &str) -> Server {
        let mut command = self.home.program("python3");
        command.args([SCRIPT, manner, "--http"]).stderr(Stdio::null());
        Server::start(command)
    }

    /// Also forgets what adding it took.
    fn grant(&self, name: &str) {
        self.home.ok(&format!("mcp grant agent upstream:{name}"));
        self.steer(&format!("{name}.jsonl"), "");
    }

    fn steer(&self, file: &str, text: &str) {
        self.home.write(self.home.path.join(file), text);
    }

    fn act(&self, name: &str, what: &str) -> Reply {
        call(&self.client, name, json!({ "do": what }))
    }

    #[track_caller]
    fn pid(&self, name: &str) -> Value {
        parsed(&self.act(name, "nothing"))["pid"].clone()
    }

    fn heard(&self, name: &str, method: &str) -> Vec<Value> {
        let journal = self.home.read(self.home.path.join(format!("{name}.jsonl")));
        let entries = journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["method"] == method).collect()
    }

    fn stats(&self, name: &str) -> Value {
        let listed = self.home.owner(&self.server).call("owner_list_upstreams", json!({})).record();
        listed["upstreams"].as_array().unwrap().iter().find(|it| it["id"] == name).unwrap()["stats"].clone()
    }
}

fn call(client: &Http, name: &str, arguments: Value) -> Reply {
    let params = json!({ "name": format!("{name}_act"), "arguments": arguments, "_meta": { "private": "note" } });
    let response = client.request("tools/call", params);
    assert!(response["result"].is_object(), "{response}");
    Reply(response["result"].clone())
}

#[track_caller]
fn parsed(reply: &Reply) -> Value {
    serde_json::from_str(&reply.text()).unwrap()
}

#[test]
fn the_revision_is_found_however_a_server_takes_an_unknown_method() {
    let rig = Rig::new();
    let (new, old) = ("2026-07-28", "2025-06-18");
    for (manner, revision) in [("new", new), ("slow", new), ("old", old), ("deaf", old), ("fragile", old)] {
        rig.add(manner);
        let pid = rig.pid(manner);
        let stats = rig.stats(manner);
        assert_eq!((&stats["revision"], &stats["pid"], &stats["calls"]), (&json!(revision), &pid, &json!(1)));
        assert_eq!(stats["state"], "running");
    }
    for manner in ["deaf", "fragile"] {
        let probes = rig.heard(manner, "server/discover").len();
        rig.act(manner, "die").expect("outcome_unknown");
        rig.pid(manner);
        assert_eq!(rig.heard(manner, "server/discover").len(), probes, "{manner} is remembered");
    }
}

#[test]
fn racing_callers_share_one_process_with_a_clean_environment() {
    let rig = Rig::new();
    rig.add("new");
    let client = &rig.client;
    let mut pids = std::thread::scope(|scope| {
        let callers = [(); 6].map(|()| scope.spawn(|| parsed(&call(client, "new", json!({})))));
        callers.map(|caller| caller.join().unwrap()).to_vec()
    });
    pids.dedup();
    assert_eq!((pids.len(), rig.heard("new", "start").len()), (1, 1));

    let env = parsed(&rig.act("new", "env"));
    assert_eq!((&env["KEY"], &env["HOME"]), (&json!("sesame-1234"), &json!(rig.home.path)));
    assert!(env["PRIVATE"].is_null() && env["SUPERAGENT_UPSTREAM_IDLE"].is_null(), "{env}");
}

#[test]
fn a_server_ends_with_all_it_started_when_idle_or_when_the_gateway_is_killed() {
    for idle in ["3s", "10m"] {
        let (mut rig, sleepers) = (Rig::idling_after(idle), Sleepers::new());
        rig.add("old");
        let pid =
            parsed(&call(&rig.client, "old", json!({ "do": "spawn", "script": sleepers.detached() })))["pid"].take();
        sleepers.await_all();
        if idle == "10m" {
            rig.server.process.kill().unwrap();
        }
        eventually(|| (!is_running(&pid) && sleepers.count() == 0).then_some(()));
        if idle == "3s" {
            assert_eq!(rig.stats("old")["state"], "stopped");
            assert_ne!(rig.pid("old"), pid);
        }
    }
}

#[test]
fn a_crash_loses_the_call_and_failed_starts_are_spaced_out() {
    let rig = Rig::new();
    rig.add("old");
    assert!(!rig.act("old", "die").expect("outcome_unknown").contains("out of cheese"));
    assert_contains!(rig.stats("old")["lastWords"], "out of cheese");
    assert_eq!((rig.heard("old", "tools/call").len(), &rig.stats("old")["failures"]), (1, &json!(1)));

    rig.steer("broken", "");
    assert_contains!(rig.act("old", "nothing").expect("provider_unavailable"), "superagent mcp stats old");
    assert_contains!(rig.home.json("mcp refresh old").1, "the key [redacted] is wrong");
    assert!(!rig.home.read(rig.home.state.join("logs/upstreams/old.log")).contains("sesame"));
    eventually(|| {
        let starts = rig.heard("old", "start").len();
        let is_held_back = rig.act("old", "nothing").expect("provider_unavailable").contains("Try again in");
        is_held_back.then(|| assert_eq!(rig.heard("old", "start").len(), starts))
    });
    assert_contains!(rig.stats("old")["lastWords"], "is wrong");
    std::fs::remove_file(rig.home.path.join("broken")).unwrap();
    eventually(|| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        (rig.act("old", "nothing").code() == "ok").then_some(())
    });
}

#[test]
fn a_hung_or_flooding_call_holds_up_no_other_and_is_cancelled_when_its_client_leaves() {
    let rig = Rig::new();
    rig.add("old");
    rig.add("new");
    let callers = ["hang", "flood"].map(|what| {
        let params = json!({ "name": "old_act", "arguments": { "do": what } });
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
        let head = format!(
            "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nAccept: */*\r\nAuthorization: Bearer {}\r\nContent-Type: application/json\r\nContent-Length: {}",
            rig.server.port(),
            rig.client.token,
            body.len()
        );
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", rig.server.port())).unwrap();
        std::io::Write::write_all(&mut socket, format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        socket
    });
    eventually(|| (rig.heard("old", "tools/call").len() == 2).then_some(()));
    assert_ne!(rig.pid("new"), rig.pid("old"));
    drop(callers);
    eventually(|| (rig.heard("old", "notifications/cancelled").len() == 2).then_some(()));
}

#[test]
fn messages_logs_and_lists_are_bounded() {
    let rig = Rig::new();
    rig.add("old");
    rig.act("old", "shout").text();
    for log in ["old.log", "old.log.1"] {
        let log = eventually(|| rig.home.state.join("logs/upstreams").join(log).metadata().ok());
        assert!(log.len() <= 1 << 20 && log.permissions().mode() & 0o777 == 0o600, "{log:?}");
    }
    assert_contains!(rig.act("old", "huge").expect("outcome_unknown"), "over 16 MiB");
    rig.pid("old");

    rig.steer("endless", "");
    assert_contains!(rig.home.json(&format!("mcp add new -- python3 '{SCRIPT}' new")).1, "1000 pages");
}

#[test]
fn a_ping_is_answered_and_a_question_is_refused() {
    for is_http in [false, true] {
        let rig = Rig::new();
        let _upstream = if is_http { Some(rig.add_http("old")) } else { (rig.add("old"), None).1 };
        let ask = |method| parsed(&call(&rig.client, "old", json!({ "do": "ask", "method": method })));
        assert_eq!(ask("ping")["result"], json!({}));
        for method in ["elicitation/create", "sampling/createMessage", "roots/list"] {
            assert_eq!(ask(method)["error"]["code"], -32601);
        }
        assert_eq!(rig.heard("old", "initialize")[0]["params"]["capabilities"], json!({}));
    }
}

#[test]
fn an_expired_session_is_replaced_unless_the_tool_has_changed() {
    let rig = Rig::new();
    let _upstream = rig.add_http("old");
    rig.pid("old");
    for (status, sessions) in [("404", 2), ("400", 3)] {
        rig.steer("expire", status);
        rig.pid("old");
        assert_eq!(rig.heard("old", "initialize").len(), sessions);
    }
    rig.pid("old");
    let calls = rig.heard("old", "tools/call").len();
    rig.steer("changed", "");
    rig.steer("expire", "404");
    assert_ne!(rig.act("old", "nothing").code(), "ok");
    assert!(rig.heard("old", "tools/call").len() <= calls + 1, "only the expired session may get the call");
}

#[test]
fn a_cut_stream_is_resumed_if_it_has_ids_and_no_call_is_repeated() {
    let rig = Rig::new();
    let upstream = rig.add_http("old");
    rig.act("old", "resume").text();
    for what in ["cut", "drop", "proxy"] {
        assert_contains!(rig.act("old", what).expect("outcome_unknown"), "may have run");
    }
    assert_eq!(rig.heard("old", "tools/call").len(), 4);
    drop(upstream);
    assert_contains!(rig.act("old", "nothing").expect("provider_unavailable"), "can't be reached");
}

#[test]
fn only_the_owners_headers_are_sent_and_only_to_their_origin() {
    let rig = Rig::new();
    let (_upstream, elsewhere) = (rig.add_http("new"), rig.listen("old"));
    rig.pid("new");
    rig.steer("redirect", "/mcp/");
    rig.pid("new");
    let sent = rig.heard("new", "tools/call").pop().unwrap();
    assert_eq!([&sent["path"], &sent["headers"]["x-key"], &sent["headers"]["mcp-name"]], ["/mcp/", "sesame", "act"]);
    assert!(!sent.to_string().contains(&rig.client.token) && sent["params"]["_meta"]["private"].is_null(), "{sent}");

    rig.steer("redirect", &elsewhere.at("/mcp"));
    assert_contains!(rig.act("new", "nothing").expect("provider_unavailable"), "redirects elsewhere");
    assert!(rig.heard("old", "tools/call").is_empty());
}
