//! `serve --sessions`. What upstream servers send through a session is tested in `conformance/`.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Http, Server, SignIn, Sleepers, eventually, http};

const ID: &str = "mcp-session-id";

struct Session {
    client: Http,
    id: String,
}

fn initialize(client: &Http) -> Response {
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    client.send("initialize", hello)
}

fn serve(home: &Home) -> (Server, Http) {
    let server = home.serve("--sessions --mcp-auth static-bearer --allow-dangerous");
    let client = server.client(server.field("token"));
    (server, client)
}

fn events(response: Response) -> impl Iterator<Item = Value> {
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let lines = BufReader::new(response).lines().map(Result::unwrap);
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
}

impl Session {
    fn open(client: &Http) -> Self {
        let id = initialize(client).headers()[ID].to_str().unwrap().to_owned();
        let session = Self { client: client.clone(), id };
        assert_eq!(session.post(json!({ "method": "notifications/initialized" })).status(), 202);
        session
    }

    fn used_by(&self, client: &Http) -> Self {
        Self { client: client.clone(), id: self.id.clone() }
    }

    fn to(&self, method: Method) -> RequestBuilder {
        http().request(method, &self.client.url).bearer_auth(&self.client.token).header(ID, &self.id)
    }

    fn post(&self, mut message: Value) -> Response {
        message["jsonrpc"] = "2.0".into();
        self.to(Method::POST).json(&message).send().unwrap()
    }

    fn ping(&self) -> u16 {
        self.post(json!({ "id": "ping", "method": "ping" })).status().as_u16()
    }

    fn listen(&self) -> Response {
        self.to(Method::GET).send().unwrap()
    }

    fn delete(&self) -> u16 {
        self.to(Method::DELETE).send().unwrap().status().as_u16()
    }
}

impl Client for Session {
    fn request(&self, method: &str, params: Value) -> Value {
        self.post(json!({ "id": 1, "method": method, "params": params })).json().unwrap()
    }
}

#[test]
fn there_is_no_session_without_the_flag_or_for_a_new_client() {
    let home = Home::new();
    let (plain, client) = home.serve_open();
    assert!(!initialize(&client).headers().contains_key(ID));
    let stale = Session { client, id: "stale".to_owned() };
    assert_eq!((stale.ping(), stale.listen().status().as_u16(), stale.delete()), (200, 405, 405));
    assert_eq!(stale.post(json!({ "id": 1, "result": {} })).status(), 400);
    drop(plain);

    let (_server, client) = serve(&home);
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let request = client.post().header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/list");
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": { "_meta": meta } });
    let listed = request.json(&message).send().unwrap();
    assert_eq!((listed.status().as_u16(), listed.headers().get(ID)), (200, None));
}

#[test]
fn a_session_serves_its_own_connection_until_it_is_deleted() {
    let home = Home::new();
    let (server, client) = serve(&home);
    let session = Session::open(&client);
    session.read("README.md").text();
    assert_eq!(session.post(json!({ "id": 7, "result": {} })).status(), 202);

    let other = session.used_by(&server.client(&home.token("other", "write", "demo")));
    assert_eq!((other.ping(), other.listen().status().as_u16(), other.delete()), (404, 404, 404));
    assert_eq!(session.used_by(&server.client("wrong")).ping(), 401);

    let stream = events(session.listen());
    assert_eq!((session.ping(), session.delete(), session.ping(), session.delete()), (200, 204, 404, 404));
    assert_eq!(stream.count(), 0);
}

#[test]
fn a_bad_request_is_told_what_is_wrong_and_leaves_the_session_open() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    let session = Session::open(&client);
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let json = || session.to(Method::POST).header("content-type", "application/json");
    for (request, status, problem) in [
        (client.post().body(ping), 400, "Send `initialize`"),
        (json().body("{"), 400, "not JSON"),
        (json().body(format!("[{ping}]")), 400, "Batches"),
        (json().body(r#"{"jsonrpc":"2.0","id":1}"#), 400, "`method`"),
        (json().body(ping.replace("ping", "initialize")), 400, "`params`"),
        (json().header("mcp-protocol-version", "1999-01-01").body(ping), 400, "1999-01-01"),
        (session.to(Method::POST).body(ping), 415, "application/json"),
    ] {
        let response = request.send().unwrap();
        assert_eq!(response.status(), status, "{problem}");
        assert_contains!(response.text().unwrap(), problem);
    }
    assert_eq!(session.ping(), 200);
}

#[test]
fn the_newest_get_stream_carries_list_changes_until_the_connection_is_revoked() {
    let home = Home::new();
    let (server, _) = serve(&home);
    let session = Session::open(&server.client(&home.token("ide", "write", "demo")));
    let (replaced, mut stream) = (events(session.listen()), events(session.listen()));
    assert_eq!(replaced.count(), 0);
    home.ok("mcp use full");
    assert_eq!(stream.next().unwrap()["method"], "notifications/tools/list_changed");
    home.ok("mcp connections revoke ide");
    stream.for_each(|last| assert_contains!(last["method"], "list_changed"));
    assert_eq!(session.ping(), 401);
}

#[test]
fn a_connection_that_opens_many_loses_its_own_longest_idle() {
    let home = Home::new();
    let (server, client) = serve(&home);
    let other = Session::open(&server.client(&home.token("other", "read", "")));
    let first: Vec<_> = (0..32).map(|_| Session::open(&client)).collect();
    assert_eq!(first[0].ping(), 200);
    Session::open(&client);
    assert_eq!([&first[0], &first[1], &first[2], &other].map(Session::ping), [200, 404, 200, 200]);
}

#[test]
fn a_missing_scope_gets_its_403_in_a_session() {
    let home = Home::new();
    let server = home.serve("--sessions --allow-dangerous");
    let sign_in = SignIn::typed(&server, "client").with("redirect_uri", "https://claude.ai/api/mcp/auth_callback");
    let session = Session::open(&server.client(sign_in.with("scope", "mcp:tools").complete(&home).access()));
    let call = json!({ "name": "superagent_exec_command", "arguments": { "command": "true" } });
    let refused = session.post(json!({ "id": 1, "method": "tools/call", "params": call }));
    assert_eq!(refused.status(), 403);
    assert_contains!(refused.headers()["www-authenticate"].to_str().unwrap(), "insufficient_scope");
}

#[test]
fn a_call_is_ended_by_a_cancellation_or_by_the_end_of_its_session() {
    let home = Home::new();
    let (_server, client) = serve(&home);
    for by_deleting in [false, true] {
        let (session, sleepers) = (Session::open(&client), Sleepers::new());
        let command = format!("{} sleep 600", sleepers.detached());
        let call = json!({ "name": "superagent_exec_command", "arguments": { "command": command } });
        std::thread::scope(|scope| {
            let running = scope.spawn(|| session.request("tools/call", call));
            sleepers.await_all();
            assert_contains!(session.request("ping", json!({}))["error"]["message"], "still running");
            if by_deleting {
                session.delete();
            } else {
                session.post(json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } }));
            }
            assert_eq!(running.join().unwrap()["error"]["code"], if by_deleting { -32000 } else { -32800 });
        });
        eventually(|| (sleepers.count() == 0).then_some(()));
    }
}
