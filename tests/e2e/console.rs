//! The console's port, and the owner's tools behind it. `conformance` drives its page.

mod log;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Server, Sleepers, column, eventually, http};

struct Console {
    origin: String,
    token: String,
}

fn redeem(link: &str) -> (String, RequestBuilder) {
    let (origin, code) = link.split_once("/#code=").unwrap();
    (origin.to_owned(), http().post(format!("{origin}/session")).json(&json!({ "code": code })))
}

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

impl Console {
    fn of(server: &Server) -> Self {
        let (origin, request) = redeem(server.field("consoleUrl"));
        Self { origin, token: request.send().unwrap().json::<Value>().unwrap()["token"].as_str().unwrap().to_owned() }
    }

    fn post(&self, path: &str, body: Value) -> RequestBuilder {
        http().post(format!("{}{path}", self.origin)).bearer_auth(&self.token).json(&body)
    }

    #[track_caller]
    fn call(&self, name: &str, arguments: Value) -> Value {
        let reply = self
            .post("/call", json!({ "name": name, "arguments": arguments }))
            .send()
            .unwrap()
            .json::<Value>()
            .unwrap();
        assert_eq!(reply["ok"], true, "{reply}");
        reply.get("record").unwrap_or(&reply).clone()
    }
}

#[test]
fn only_its_own_page_with_a_session_gets_in() {
    let home = Home::new();
    let (server, client) = home.serve_open();
    let console = Console::of(&server);
    assert_eq!(status(redeem(server.field("consoleUrl")).1), 401);
    let look = || console.post("/call", json!({ "name": "owner_status" }));
    assert_eq!(status(look().header("origin", &console.origin)), 200);
    for (name, value) in [("origin", server.at("")), ("origin", "null".into()), ("host", "rebound.example".into())] {
        assert_eq!(status(look().header(name, &value)), 403, "{value}");
    }
    for token in ["", &client.token] {
        let stranger = Console { origin: console.origin.clone(), token: token.into() };
        assert_eq!(
            ["/call", "/file"].map(|path| status(stranger.post(path, json!({ "name": "owner_status" })))),
            [401; 2]
        );
    }
    let page = http().get(&console.origin).send().unwrap();
    assert_contains!(page.headers()["content-security-policy"].to_str().unwrap(), "frame-ancestors 'none'");
    let signed_in = redeem(home.ok("console")["consoleUrl"].as_str().unwrap()).1.send().unwrap();
    assert!(signed_in.status().is_success() && !signed_in.headers().contains_key("set-cookie"));

    // Not even a grant leads a client's fetch there.
    let host = console.origin.trim_start_matches("http://");
    let fetcher = server.client(&home.token("fetcher", "read", &format!("web --allow-host {host}")));
    fetcher.call("fetch_url", json!({ "url": console.origin })).expect("blocked_address");

    http().delete(format!("{}/session", console.origin)).bearer_auth(&console.token).send().unwrap();
    assert_eq!(status(look()), 401);
}

#[test]
fn none_of_it_answers_on_the_mcp_port() {
    let home = Home::new();
    let server = home.serve("");
    let token = Console::of(&server).token;
    for path in ["/session", "/call", "/file", "/metrics", "/healthz", "/readyz", "/index.html", "/", "/mcp"] {
        for request in
            [http().get(server.at(path)), http().post(server.at(path)).json(&json!({ "name": "owner_status" }))]
        {
            let expected = if ["/", "/mcp"].contains(&path) { 401 } else { 404 };
            assert_eq!(status(request.bearer_auth(&token)), expected, "{path}");
        }
    }
}

#[test]
fn without_a_server_it_shows_and_undoes_what_an_ide_did() {
    let home = Home::new();
    let ide = home.stdio("--allow-dangerous");
    ide.replace("README.md", "Demo", "Edited").text();
    ide.exec("echo made | tee made.txt; exit 2").expect("command_failed");
    let server = Server::start(home.command("console --json"));
    let console = Console::of(&server);

    let entries = console.call("owner_read_audit", json!({}))["audit"].clone();
    let [edit, command] = [0, 1].map(|at| entries[at]["evidence"].clone());
    let shown = console.call("owner_show_command", json!({ "id": command }));
    assert_eq!((&shown["output"], &shown["exitCode"]), (&json!("made\n"), &json!(2)));
    let checkpoint =
        |action, id: &Value| console.call("checkpoints", json!({ "action": action, "id": id, "projectId": "demo" }));
    assert_contains!(checkpoint("diff", &shown["checkpointId"])["text"], "+made");
    checkpoint("restore", &edit);
    assert_eq!(
        (home.read("README.md"), &checkpoint("diff", &edit)["meta"]["undone"]),
        ("# Demo\n".into(), &json!(true))
    );
    let owners = console.call("owner_read_audit", json!({ "connection": "owner" }));
    assert_eq!(column(&owners["audit"], "tool"), ["console_sign_in", "superagent_checkpoints"]);

    home.write(".env", "A=b");
    let listed = console.call("owner_list_folder", json!({ "projectId": "demo" }));
    assert!(
        listed["entries"].as_array().unwrap().contains(&json!({ "name": ".env", "kind": "file", "protected": true }))
    );
    let file =
        |path| console.post("/file", json!({ "projectId": "demo", "path": path, "maxBytes": 3 })).send().unwrap();
    let start = file("README.md");
    assert_eq!(start.headers()["x-file-size"], "7");
    assert_eq!(start.text().unwrap(), "# D");
    assert_eq!(file(".env").json::<Value>().unwrap()["code"], "protected_path");
    assert_eq!(home.state.join("spool").read_dir().unwrap().count(), 0);
}

#[test]
fn a_pause_stops_remote_connections_and_their_processes_but_not_an_ide() {
    let home = Home::new();
    let _tidy = crate::delegate::Tidy(&home);
    let (server, client) = home.serve_open();
    let (ide, sleepers) = (home.stdio(""), [(); 3].map(|()| Sleepers::new()));
    let [command, job, session] = sleepers.each_ref().map(|it| format!("{} wait", it.detached()));
    client.call("process", json!({ "action": "start", "command": command })).text();
    client.call("cli_bridge", json!({ "action": "delegate.start", "binary": "sh", "args": ["-c", job] })).text();
    client.call("agents_spawn", json!({ "name": "a", "command": ["sh", "-c", session] })).text();
    sleepers.iter().for_each(Sleepers::await_all);
    assert_contains!(home.text("status"), "1 jobs, 1 terminal sessions");

    let site = crate::support::Site::new();
    site.hang("/slow", "");
    let fetcher = server.client(&home.token("fetcher", "read", &format!("web --allow-host {}", site.host())));
    std::thread::scope(|scope| {
        scope.spawn(|| fetcher.call("fetch_url", json!({ "url": site.url("/slow") })).expect("cancelled"));
        eventually(|| site.hits().pop());
        home.ok("pause");
    });
    assert_contains!(client.read("README.md").expect("paused"), "superagent resume");
    eventually(|| sleepers.iter().all(|it| it.count() == 0).then_some(()));
    ide.read("README.md").text();
    assert_contains!(home.text("status"), "PAUSED");
    drop(server);
    let (_server, client) = home.serve_open();
    client.read("README.md").expect("paused");
    home.ok("resume");
    client.read("README.md").text();
}

#[test]
fn an_hours_approval_covers_that_capability_and_nothing_else() {
    let home = Home::new();
    let server = home.serve("--allow-dangerous");
    let grant = "demo --capabilities read --ask write,execute";
    let [client, other] = ["bot", "other"].map(|name| server.client(&home.token(name, "write", grant)));
    assert_contains!(client.write(".mcp.json", "{}").expect("approval_required"), "run unasked");
    assert_eq!(home.ok("mcp approvals list")["approvals"][0]["passes"], json!([]));
    let held = client.write("a.txt", "a");
    home.ok(&format!("mcp approvals approve {} --for-an-hour", held.meta("approvalId")));
    for path in ["a.txt", "b.txt"] {
        client.write(path, "a").text();
    }
    assert_eq!(column(&home.ok("mcp connections list")["connections"][0]["passes"], "what"), ["demo/write"]);
    client.exec("true").expect("approval_required");
    other.write("c.txt", "c").expect("approval_required");
    let held = client.write(".vscode/tasks.json", "{}");
    assert_eq!(home.json(&format!("mcp approvals approve {} --for-an-hour", held.meta("approvalId"))).0, 2);

    home.ok(&format!("mcp grant bot {grant}"));
    client.write("d.txt", "d").expect("approval_required");
}

#[test]
fn metrics_count_clients_calls_and_name_nobody() {
    let home = Home::new();
    let (server, client) = home.serve_open();
    client.read("README.md").text();
    client.read("../outside").expect("outside_project");
    let origin = Console::of(&server).origin;
    let get = |path| http().get(format!("{origin}{path}")).send().unwrap().text().unwrap();
    let metrics = get("/metrics");
    for line in [r#"calls_total{outcome="ok"} 1"#, r#"calls_total{outcome="refused"} 1"#, r#"bucket{le="+Inf"} 2"#] {
        assert_contains!(metrics, format!("{line}\n"));
    }
    assert!(!metrics.contains("demo"));
    assert_eq!([get("/healthz"), get("/readyz")], ["ok\n", "ready\n"]);
}
