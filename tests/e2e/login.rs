//! `mcp login`, `logout` and `bridge`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use url::Url;

use crate::assert_contains;
use crate::support::{Client, Home, Lines, Server, SignIn, column, eventually, http};

/// `mcp login`, waiting for the browser.
struct Login {
    process: Child,
    page: Url,
}

impl Login {
    fn start(mut command: Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(process.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let page = said.filter(|line| line.starts_with("http")).find_map(|line| line.parse().ok()).unwrap();
        Self { process, page }
    }

    fn at(home: &Home, arguments: &str) -> Self {
        Self::start(home.command(&format!("--json mcp login --no-browser {arguments}")))
    }

    /// Answers the consent forms, and gives the URL that the browser is then sent to.
    fn consent(&self, owner: &Home, decision: &str) -> Url {
        let query = self.page.query_pairs().map(|(name, value)| (&*name.into_owned().leak(), value.into_owned()));
        let sign_in = SignIn { origin: self.page.origin().ascii_serialization(), query: query.collect() };
        sign_in.unlock(owner).submit(&[("decision", decision)]).redirect()
    }

    fn land(self, callback: Url) -> (i32, Value) {
        assert_eq!(http().get(callback).send().unwrap().status(), 200);
        self.end()
    }

    fn end(self) -> (i32, Value) {
        let output = self.process.wait_with_output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
    }
}

#[track_caller]
fn sign_in(laptop: &Home, owner: &Home, arguments: &str) -> Value {
    let login = Login::at(laptop, arguments);
    let callback = login.consent(owner, "approve");
    let (code, line) = login.land(callback);
    assert_eq!(code, 0, "{line}");
    line
}

fn bridge(home: &Home, url: &str) -> Lines {
    Lines::spawn(home.command(&format!("mcp bridge {url}")))
}

fn bridge_with(home: &Home, url: &str, token: &str) -> Lines {
    let mut command = home.command(&format!("mcp bridge {url}"));
    command.env("SUPERAGENT_MCP_TOKEN", token);
    Lines::spawn(command)
}

fn message(id: impl Into<Value>, method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params }).to_string()
}

/// As a client of 2026-07-28 sends them.
fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
    });
    params
}

#[track_caller]
fn complaint(response: &Value) -> String {
    response["error"]["message"].as_str().or(response["error"].as_str()).unwrap_or_else(|| panic!("{response}")).into()
}

/// An HTTP request or response. `start` is the method and path, or the status.
#[derive(Default)]
struct Packet {
    start: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Packet {
    fn new(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { start: status.to_string(), headers, body: body.to_string() }
    }

    fn read(socket: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(socket);
        let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let mut packet = Self { start: head.next()?.replace(" HTTP/1.1", ""), ..Self::default() };
        packet.headers.extend(head.filter_map(|line| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.into()))));
        let length = packet.headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut packet.body).ok()?;
        Some(packet)
    }

    fn forward(&self, port: u16) -> Self {
        let (method, path) = self.start.split_once(' ').unwrap();
        let request = http().request(method.parse().unwrap(), format!("http://127.0.0.1:{port}{path}"));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.body(self.body.clone()).send().unwrap();
        let headers = response.headers().iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        Self { start: response.status().as_str().into(), headers: headers.collect(), body: response.text().unwrap() }
    }
}

/// A server on a free port, and its origin.
fn stand_in(answer: impl Fn(Packet, &TcpStream) -> Packet + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || {
                let Packet { start, mut headers, body } = answer(Packet::read(&socket)?, &socket);
                headers.remove("transfer-encoding");
                headers.insert("content-length".into(), body.len().to_string());
                let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                write!(socket, "HTTP/1.1 {start} X\r\nconnection: close\r\n{headers}\r\n{body}").ok()
            });
        }
    });
    origin
}

/// A gateway behind a proxy that can meddle. It allows no refresh token to be used twice.
fn proxied(owner: &Home, meddle: impl Fn(Packet, u16) -> Packet + Send + Sync + 'static) -> (Server, String) {
    let port = Arc::new(std::sync::OnceLock::new());
    let gateway = Arc::clone(&port);
    let origin = stand_in(move |request, _| meddle(request, *gateway.wait()));
    let server = owner.serve(&format!("--public-url {origin} --refresh-grace 0s"));
    port.set(server.port()).unwrap();
    (server, format!("{origin}/mcp"))
}

#[test]
fn a_login_serves_the_bridge_and_the_verbs_until_logout() {
    let (owner, laptop) = (Home::new(), Home::new());
    let server = owner.serve("--allow-dangerous");
    let url = server.field("url");
    let early = bridge(&laptop, url);
    for method in ["initialize", "tools/list"] {
        assert_contains!(complaint(&early.request(method, json!({}))), format!("superagent mcp login {url}"));
    }
    assert_eq!(laptop.json(&format!("mcp tools --url {url}")).0, 3);

    let signed_in = sign_in(&laptop, &owner, &server.at(""));
    assert_eq!(signed_in, json!({ "ok": true, "url": url, "scope": "mcp:tools mcp:tools:write" }));
    let client = early.initialized();
    client.replace("README.md", "Demo", "Remote").text();
    assert_eq!(owner.read("README.md"), "# Remote\n");
    for verb in ["tools", "search read", "describe superagent_read_files", "call superagent_get_workspace"] {
        laptop.ok(&format!("mcp {verb} --url {url}/"));
    }
    for file in std::fs::read_dir(laptop.state.join("logins")).unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("token"));
    }

    let copy = Home::new();
    assert!(copy.program("cp").arg("-R").args([&laptop.state, &copy.state]).status().unwrap().success());
    copy.ok(&format!("mcp tools --url {url}"));
    assert_eq!(laptop.ok(&format!("mcp logout {url}"))["revoked"], true);
    assert_contains!(complaint(&client.request("ping", json!({}))), "mcp login");
    assert_contains!(complaint(&copy.json(&format!("mcp tools --url {url}")).1), "The login has ended");
    assert_eq!(laptop.json(&format!("mcp logout {url}")).0, 4);
}

#[test]
fn an_upstream_renews_a_refused_token_by_itself() {
    let (owner, laptop) = (Home::new(), Home::new());
    let refused = Arc::new(Mutex::new(None));
    let first = Arc::clone(&refused);
    let (_upstream, url) = proxied(&owner, move |request, port| {
        let token = request.headers.get("authorization").filter(|_| request.body.contains("tools/call"));
        let is_stale = token.is_some_and(|token| first.lock().unwrap().get_or_insert(token.clone()) == token);
        if is_stale { Packet::new(401, &[], "") } else { request.forward(port) }
    });
    let login = Login::start(laptop.command(&format!("--json mcp add-http far {url} --oauth --no-browser")));
    let callback = login.consent(&owner, "approve");
    assert_eq!(login.land(callback).0, 0);
    let token = laptop.token("agent", "admin", "upstream:far");
    let read = json!({ "name": "far_superagent_get_workspace", "arguments": {} });
    let (server, _) = laptop.serve_open();
    let client = server.client(&token);
    assert_contains!(client.request("tools/call", read.clone())["result"], "demo");
    assert!(refused.lock().unwrap().is_some());

    laptop.ok(&format!("mcp logout {url}"));
    assert_contains!(client.request("tools/call", read), format!("superagent mcp login {url}"));
}

#[test]
fn a_wider_scope_takes_a_new_login() {
    let (owner, laptop) = (Home::new(), Home::new());
    let server = owner.serve("--allow-dangerous");
    let url = server.field("url");
    assert_eq!(sign_in(&laptop, &owner, &format!("{url} --scope READ"))["scope"], "mcp:tools");
    let client = bridge(&laptop, url).initialized();
    let write =
        json!({ "name": "superagent_write_files", "arguments": { "files": [{ "filePath": "a", "content": "" }] } });
    let advice = format!("{url} --scope mcp:tools,mcp:tools:write");
    assert_contains!(complaint(&client.request("tools/call", write)), advice);
    sign_in(&laptop, &owner, &advice);
    client.write("a", "").text();

    let url = url.to_owned();
    drop(server);
    assert_eq!(laptop.ok(&format!("mcp logout {url}"))["revoked"], false);
}

#[test]
fn only_the_right_answer_ends_a_login() {
    let (owner, laptop) = (Home::new(), Home::new());
    let server = owner.serve("");
    let url = server.field("url");
    let with = |callback: &Url, name: &str, value: Option<&str>| {
        let others = callback.query_pairs().filter(|(key, _)| key != name);
        let mut altered = callback.clone();
        altered.query_pairs_mut().clear().extend_pairs(others).extend_pairs(value.map(|value| (name, value)));
        altered
    };
    for issuer in [Some("https://other.example"), None] {
        let login = Login::at(&laptop, url);
        let callback = login.consent(&owner, "approve");
        assert_eq!(http().get(with(&callback, "state", issuer)).send().unwrap().status(), 400);
        assert_contains!(complaint(&login.land(with(&callback, "iss", issuer)).1), "issuer");
    }
    let login = Login::at(&laptop, url);
    let callback = login.consent(&owner, "deny");
    let (code, line) = login.land(callback);
    assert_eq!(code, 3);
    assert_contains!(complaint(&line), "access_denied");
    assert_eq!(laptop.json(&format!("mcp logout {url}")).0, 4);
    assert_eq!(laptop.json("mcp login http://a.example/mcp").0, 2);
}

#[test]
fn the_browser_is_opened_and_the_wait_is_bounded() {
    let home = Home::new();
    let server = home.serve("");
    home.write("browser", "#!/bin/sh\necho \"$1\" >opened.tmp && mv opened.tmp opened\n");
    std::fs::set_permissions(home.demo.join("browser"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = home.command(&format!("--json mcp login {} --timeout 10ms", server.field("url")));
    command.env("BROWSER", home.demo.join("browser"));
    let login = Login::start(command);
    assert_eq!(eventually(|| std::fs::read_to_string(home.demo.join("opened")).ok()).trim(), login.page.as_str());
    assert!(login.page.query_pairs().any(|(name, value)| name == "resource" && value == server.field("url")));
    assert_eq!(login.end().0, 5);
}

#[test]
fn a_failed_discovery_names_its_likely_cause() {
    let home = Home::new();
    let fault = Arc::new(Mutex::new(("", "")));
    let current = Arc::clone(&fault);
    let (_server, url) = proxied(&home, move |mut request, port| match *current.lock().unwrap() {
        ("status", status) => Packet::new(status.parse().unwrap(), &[("location", "/elsewhere")], "<html>"),
        ("host", host) => {
            request.headers.insert("host".into(), host.replace("PORT", &port.to_string()));
            request.forward(port)
        }
        ("metadata", "lost") if request.start.starts_with("GET") => Packet::new(404, &[], ""),
        ("metadata", "huge") if request.start.starts_with("GET") => Packet::new(200, &[], " ".repeat(1 << 20)),
        (from, to) => {
            let response = request.forward(port);
            Packet { body: response.body.replace(from, to), ..response }
        }
    });
    for (meddling, cause) in [
        (("status", "530"), "tunnel is down"),
        (("status", "502"), "tunnel is down"),
        (("status", "403"), "bot block"),
        (("status", "302"), "redirects to `/elsewhere`"),
        (("status", "200"), "no token"),
        (("status", "401"), "no Bearer challenge"),
        (("host", "unknown.example"), "doesn't know this host name. Start it with --public-url"),
        (("/mcp\"", "/other\""), "calls itself"),
        (("metadata", "lost"), "/.well-known/ included"),
        (("metadata", "huge"), "over 256 KiB"),
        (("\",\"authorization_endpoint", "/\",\"authorization_endpoint"), "match exactly"),
        (("S256", "plain"), "PKCE"),
        (("registration_endpoint", "other"), "no registration_endpoint"),
    ] {
        *fault.lock().unwrap() = meddling;
        assert_contains!(complaint(&home.json(&format!("mcp login {url} --no-browser --timeout 0s")).1), cause);
    }
    let tokens_only = home.serve("--mcp-auth static-bearer");
    assert_eq!(home.json(&format!("mcp login {}", tokens_only.field("url"))).1["code"], "no_oauth");
}

#[test]
fn processes_share_a_login_that_is_renewed_before_it_expires() {
    let (owner, laptop) = (Home::new(), Home::new());
    let refreshes = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&refreshes);
    let (_server, url) = proxied(&owner, move |request, port| {
        counted.fetch_add(request.body.contains("grant_type=refresh_token").into(), SeqCst);
        let response = request.forward(port);
        Packet { body: response.body.replace("\"expires_in\":3600", "\"expires_in\":0"), ..response }
    });
    sign_in(&laptop, &owner, &url);
    let bridges = [(); 3].map(|()| bridge(&laptop, &url));
    for id in 0..2 {
        bridges.iter().for_each(|client| client.send(message(id, "tools/list", json!({}))));
    }
    for response in bridges.iter().flat_map(|client| [client.receive(), client.receive()]) {
        assert!(response["result"].is_object(), "{response}");
    }
    let so_far = refreshes.load(SeqCst);
    laptop.ok(&format!("mcp tools --url {url}"));
    assert!(so_far > 0 && refreshes.load(SeqCst) == so_far + 1);
}

#[test]
fn a_refused_token_is_renewed_and_a_failed_renewal_is_not_final() {
    let (owner, laptop) = (Home::new(), Home::new());
    // The token that is refused, and whether the token endpoint is down.
    let trouble = Arc::new(Mutex::new((None::<String>, false)));
    let current = Arc::clone(&trouble);
    let (_server, url) = proxied(&owner, move |mut request, port| {
        let (refused, is_down) = &mut *current.lock().unwrap();
        if *is_down && request.start == "POST /oauth/token" {
            return Packet::new(502, &[], "");
        }
        if let Some(token) = request.headers.get_mut("authorization")
            && refused.get_or_insert_with(|| token.clone()) == token
        {
            token.push('x');
        }
        request.forward(port)
    });
    sign_in(&laptop, &owner, &url);
    laptop.ok(&format!("mcp tools --url {url}"));

    let client = bridge(&laptop, &url).initialized();
    *trouble.lock().unwrap() = (None, true);
    assert_contains!(complaint(&client.request("ping", json!({}))), "tunnel is down");
    trouble.lock().unwrap().1 = false;
    client.read("README.md").text();
}

#[test]
fn the_bridge_outlives_a_restart_of_the_gateway() {
    let (owner, laptop) = (Home::new(), Home::new());
    let server = owner.serve("");
    let (url, port) = (server.field("url").to_owned(), server.port());
    sign_in(&laptop, &owner, &url);
    let client = bridge(&laptop, &url).initialized();
    drop(server);
    client.send(message(7, "tools/list", json!({})));
    let _server = owner.serve(&format!("--port {port}"));
    assert_eq!(client.receive()["id"], 7);
    assert_contains!(client.read("README.md").text(), "# Demo");
}

#[test]
fn a_2026_client_gets_streams_while_other_requests_go_on() {
    let (owner, laptop) = (Home::new(), Home::new());
    let server = owner.serve("--mcp-auth static-bearer");
    let direct = server.client(server.field("token"));
    let client = bridge_with(&laptop, &direct.url, &direct.token);
    assert_contains!(client.request("server/discover", modern(json!({})))["result"].to_string(), "2026-07-28");

    client.send(message(
        "listen",
        "subscriptions/listen",
        modern(json!({ "notifications": { "toolsListChanged": true } })),
    ));
    assert_eq!(client.receive()["method"], "notifications/subscriptions/acknowledged");
    let read = modern(json!({ "name": "superagent_read_files", "arguments": { "files": ["README.md"] } }));
    assert_contains!(client.request("tools/call", read)["result"].to_string(), "# Demo");
    owner.ok("yolo scoped");
    assert_eq!(client.receive()["method"], "notifications/tools/list_changed");

    assert!(!laptop.state.exists());
    assert_contains!(
        complaint(&bridge_with(&laptop, &direct.url, "wrong").request("ping", json!({}))),
        "refuses the token"
    );
}

#[test]
fn a_cancelled_request_hangs_up_and_gets_no_response() {
    let home = Home::new();
    let (events, seen) = std::sync::mpsc::channel();
    let origin = stand_in(move |request, mut socket| {
        if request.body.contains("slow") {
            events.send("began").unwrap();
            let _ = socket.read(&mut [0]);
            events.send("hung up").unwrap();
        }
        let id = &serde_json::from_str::<Value>(&request.body).unwrap()["id"];
        Packet::new(200, &[], format!("{:#}", json!({ "jsonrpc": "2.0", "id": id, "result": {} })))
    });
    let client = bridge_with(&home, &origin, "token");
    client.send(message("slow", "tools/call", json!({})));
    assert_eq!(eventually(|| seen.try_recv().ok()), "began");
    client.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"slow"}}"#);
    assert_eq!(eventually(|| seen.try_recv().ok()), "hung up");
    client.send(message(2, "ping", json!({})));
    assert_eq!(client.receive()["id"], 2);
}

#[test]
fn a_lost_session_is_replaced_but_a_call_that_may_have_run_is_not_repeated() {
    let home = Home::new();
    let (sessions, calls) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&calls);
    let origin = stand_in(move |request, _| {
        let sent: Value = serde_json::from_str(&request.body).unwrap_or_default();
        let result = json!({ "protocolVersion": "2025-11-25", "tools": [{ "name": "found" }] });
        let event =
            format!(": hi\r\n\r\ndata: {}\r\n\r\n", json!({ "jsonrpc": "2.0", "id": sent["id"], "result": result }));
        let events = ("content-type", "text/event-stream");
        match (sent["method"].as_str(), request.headers.get("mcp-session-id").map(String::as_str)) {
            (Some("initialize"), None) => {
                Packet::new(200, &[events, ("mcp-session-id", &sessions.fetch_add(1, SeqCst).to_string())], event)
            }
            (Some("notifications/initialized"), Some(_)) => Packet::new(202, &[], ""),
            (Some("tools/list"), Some("1")) => Packet::new(200, &[events], event),
            (Some("tools/call"), Some("1")) => Packet::new(502, &[], counted.fetch_add(1, SeqCst)),
            _ => Packet::new(404, &[], ""),
        }
    });
    let client = bridge_with(&home, &origin, "token").initialized();
    assert_eq!(client.tools(), ["found"]);
    assert_contains!(complaint(&client.request("tools/call", json!({}))), "may have run");
    assert_eq!(calls.load(SeqCst), 1);
}

#[test]
fn bad_lines_are_answered_and_piped_requests_are_finished() {
    let home = Home::new();
    let (_server, direct) = home.serve_open();
    let lines =
        ["{ nonsense", "[]", "", &"x".repeat(17 << 20), &format!("\u{feff}{}\r", message("last", "ping", json!({})))];
    home.write("input", lines.join("\n"));
    let mut command = home.command(&format!("mcp bridge {}", direct.url));
    command.env("SUPERAGENT_MCP_TOKEN", &direct.token).stdin(std::fs::File::open(home.demo.join("input")).unwrap());
    let output = command.output().unwrap();
    assert!(output.status.success());
    let responses: Value = output.stdout.lines().map(|line| line.unwrap().parse::<Value>().unwrap()).collect();
    assert_eq!(column(&responses, "id"), ["", "", "", "last"]);
    assert_eq!([0, 1, 2].map(|line| responses[line]["error"]["code"].clone()), [-32700, -32600, -32600]);
    assert_eq!(responses[3]["result"], json!({}));
}
