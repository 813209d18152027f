//! What passes between a client and an upstream during a call. `conformance/` has the plain cases.

mod routing;

use serde_json::{Value, json};

use super::menu::Menu;
use crate::assert_contains;
use crate::support::{Client, Home, Http, Lines, Reply, Server, column, eventually};

const REVISIONS: [&str; 2] = ["old", "new"];

fn with_upstream(revision: &str, flags: &str) -> Home {
    let (home, program) = (Home::new(), Menu::program().with_file_name("asking-server"));
    home.ok(&format!("mcp add up {flags} {} {revision} {}", program.display(), home.path.display()));
    home
}

fn events(home: &Home, kind: &str) -> usize {
    let events = std::fs::read_to_string(home.path.join("events")).unwrap_or_default();
    events.lines().filter(|event| *event == kind).count()
}

fn serve(home: &Home) -> Server {
    home.serve("--mcp-auth static-bearer --allow-dangerous")
}

/// A 2026-07-28 client that can be asked.
struct Stateless(Http);

impl Stateless {
    fn granted(home: &Home, server: &Server, name: &str, terms: &str) -> Self {
        Self(server.client(&home.token(name, "write", &format!("upstream:up {terms}"))))
    }
}

impl Client for Stateless {
    fn request(&self, method: &str, mut params: Value) -> Value {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        let meta = params["_meta"].as_object_mut().unwrap();
        meta.entry("io.modelcontextprotocol/clientCapabilities").or_insert(json!({ "elicitation": {} }));
        let request = self.0.post().header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        let request = request.header("mcp-name", params["name"].as_str().unwrap());
        request
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
            .send()
            .unwrap()
            .json()
            .unwrap()
    }
}

/// A 2025 client on stdio.
fn on_stdio(home: &Home, capabilities: Value) -> Lines {
    let client = Lines::spawn(home.command("--mcp --allow-dangerous"));
    let identity = json!({ "name": "test", "version": "1" });
    client.request(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": identity }),
    );
    client.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    let status = client.call("tool_status", json!({})).record();
    home.ok(&format!("mcp grant {} upstream:up", status["connection"].as_str().unwrap()));
    client
}

fn start(client: &Lines, params: Value) {
    client.send(json!({ "jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params }).to_string());
}

fn next(client: &Lines, method: &str) -> Value {
    let is_it = |message: &Value| {
        assert!(message["method"].is_string(), "{method} did not come before {message}");
        message["method"] == method
    };
    std::iter::repeat_with(|| client.receive()).find(is_it).unwrap()
}

fn reply(client: &Lines) -> Reply {
    Reply(std::iter::repeat_with(|| client.receive()).find(|it| it["method"].is_null()).unwrap()["result"].clone())
}

fn tool(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

fn asking(message: &str) -> Value {
    tool("up_ask", json!({ "message": message }))
}

fn accepting(name: &str) -> Value {
    json!({ "action": "accept", "content": { "name": name } })
}

#[track_caller]
fn result(client: &impl Client, params: Value) -> Reply {
    let response = client.request("tools/call", params);
    assert!(response["result"].is_object(), "{response}");
    Reply(response["result"].clone())
}

#[track_caller]
fn answering(mut call: Value, asked: &Reply, name: &str) -> Value {
    let (key, _) = asked.0["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked:?}")).iter().next().unwrap();
    call["inputResponses"] = json!({ key: accepting(name) });
    call["requestState"] = asked.0["requestState"].clone();
    call
}

#[test]
fn each_new_client_gets_its_own_question_and_may_answer_it_once() {
    for revision in REVISIONS {
        let home = with_upstream(revision, "--interactive");
        let server = serve(&home);
        let [ann, bob] = ["ann", "bob"].map(|name| Stateless::granted(&home, &server, name, ""));
        let executed = tool("superagent_tool_execute", asking("Bye"));
        let (to_ann, to_bob) = (result(&ann, asking("Hello")), result(&bob, executed.clone()));
        assert_contains!(to_ann.0["inputRequests"], "Hello");
        assert_contains!(to_bob.0["inputRequests"], "Bye");
        assert!(!to_ann.0.to_string().contains("private"));

        let from_ann = answering(asking("Hello"), &to_ann, "Ann");
        assert_eq!(bob.request("tools/call", from_ann.clone())["error"]["code"], -32602);
        assert_eq!(ann.request("tools/call", answering(asking("Other"), &to_ann, "Ann"))["error"]["code"], -32602);
        assert_eq!(result(&bob, answering(executed, &to_bob, "Bob")).text(), "Bye Bob");
        assert_eq!(result(&ann, from_ann.clone()).text(), "Hello Ann");
        assert_eq!(ann.request("tools/call", from_ann)["error"]["code"], -32602);
    }
}

#[test]
fn an_old_client_is_asked_by_request() {
    for revision in REVISIONS {
        let home = with_upstream(revision, "--interactive");
        let client = on_stdio(&home, json!({ "elicitation": {} }));
        start(&client, asking("Hello"));
        let question = next(&client, "elicitation/create");
        assert_eq!(question["params"]["message"], "Hello");
        client.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": accepting("Ann") }).to_string());
        assert_eq!(reply(&client).text(), "Hello Ann");
    }
}

#[test]
fn nobody_is_asked_without_the_opt_in_the_capability_and_a_way() {
    for revision in REVISIONS {
        let home = with_upstream(revision, "");
        let server = serve(&home);
        let client = Stateless::granted(&home, &server, "ann", "");
        assert_eq!(result(&client, asking("Hello")).0["isError"], true);

        home.ok("mcp configure up --interactive");
        assert_contains!(result(&client.0, asking("Hello")).any_text(), "--sessions");
        assert_contains!(result(&on_stdio(&home, json!({})), asking("Hello")).any_text(), "did not declare");
        let mut undeclared = asking("Hello");
        undeclared["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": {} });
        assert_contains!(client.request("tools/call", undeclared), "did not declare");
        assert_eq!(events(&home, "answered"), 0);
    }
}

#[test]
fn one_approval_covers_a_call_and_its_answers_and_nothing_more() {
    let home = with_upstream("new", "--interactive");
    let server = serve(&home);
    let client = Stateless::granted(&home, &server, "ann", "--ask");
    let held = result(&client, asking("Hello"));
    home.ok(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
    let answer = answering(asking("Hello"), &result(&client, asking("Hello")), "Ann");
    assert_eq!(result(&client, answer.clone()).text(), "Hello Ann");
    assert_eq!(client.request("tools/call", answer)["error"]["code"], -32602);
    result(&client, asking("Hello")).expect("approval_required");
    assert_eq!(events(&home, "answered"), 1);
}

#[test]
fn progress_comes_down_and_cancellation_goes_up() {
    for revision in REVISIONS {
        let home = with_upstream(revision, "");
        let client = on_stdio(&home, json!({}));
        start(&client, json!({ "name": "up_wait", "_meta": { "progressToken": "mine" } }));
        assert_eq!(next(&client, "notifications/progress")["params"]["progressToken"], "mine");
        client.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#);
        eventually(|| (events(&home, "cancelled") == 1).then_some(()));
    }
}

#[test]
fn errors_keep_their_meaning_and_are_audited_as_failures() {
    let home = with_upstream("old", "");
    let server = serve(&home);
    let client = Stateless::granted(&home, &server, "ann", "");
    let error = json!({ "code": 4242, "message": "No.", "data": { "why": "so" } });
    assert_eq!(client.request("tools/call", tool("up_fail", json!({})))["error"], error);
    let posing = json!({ "superagent": { "code": "yolo_off" }, "mcp/www_authenticate": ["Bearer"], "own": 1 });
    let failure = result(&client.0, tool("up_echo", json!({ "content": [], "isError": true, "_meta": posing })));
    assert_eq!(failure.0, json!({ "content": [], "isError": true, "_meta": { "own": 1 } }));
    assert_eq!(column(&home.ok("mcp audit --connection ann")["audit"], "reason"), ["command_failed"; 2]);
}

#[test]
fn long_text_is_paged_for_its_own_connection_while_the_grant_lasts() {
    let home = with_upstream("new", "");
    let server = serve(&home);
    let [ann, bob] = ["ann", "bob"].map(|name| Stateless::granted(&home, &server, name, ""));
    let whole: String = (0..30_000).map(|line| format!("{line}é\n")).collect();
    let mut page = result(&ann, tool("up_echo", json!({ "content": [{ "type": "text", "text": whole }] })));
    let (handle, mut read) = (page.meta("handle").clone(), String::new());
    while let Some((text, _)) = page.text().rsplit_once("\n[Cut at byte") {
        assert!(page.text().len() <= 64 << 10);
        read += text;
        page = ann.call("upstream_result", json!({ "handle": handle, "offset": page.meta("nextOffset") }));
    }
    assert!(read + &page.text() == whole);
    bob.call("upstream_result", json!({ "handle": handle })).expect("not_found");
    home.ok("mcp revoke ann upstream:up");
    ann.call("upstream_result", json!({ "handle": handle })).expect("not_found");
}

/// Three cases share the one wait for the deadline.
#[test]
fn a_slow_call_or_a_slow_person_gets_a_handle() {
    let home = with_upstream("old", "--interactive");
    let server = serve(&home);
    let [ann, bob] = ["ann", "bob"].map(|name| Stateless::granted(&home, &server, name, ""));
    let person = on_stdio(&home, json!({ "elicitation": {} }));
    start(&person, asking("Hello"));
    let question = next(&person, "elicitation/create");
    let [for_ann, for_bob] = std::thread::scope(|scope| {
        let calls = [&ann, &bob].map(|client| scope.spawn(move || result(client, tool("up_wait", json!({})))));
        calls.map(|call| json!({ "handle": call.join().unwrap().meta("handle") }))
    });

    let for_person = json!({ "handle": reply(&person).meta("handle") });
    person.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": accepting("Cy") }).to_string());
    eventually(|| (events(&home, "answered") == 1).then_some(()));
    assert_eq!(person.call("upstream_result", for_person).text(), "Hello Cy");

    bob.call("upstream_result", for_ann.clone()).expect("not_found");
    assert_eq!(bob.call("upstream_result", json!({})).record()["handles"][0]["handle"], for_bob["handle"]);
    home.ok("mcp revoke bob upstream:up");
    eventually(|| (events(&home, "cancelled") == 1).then_some(()));

    std::fs::write(home.path.join("go"), "").unwrap();
    assert_eq!(ann.call("upstream_result", for_ann.clone()).text(), "done");
    assert_eq!(ann.call("upstream_result", for_ann).text(), "done");
    assert_eq!(events(&home, "wait"), 2);
}

#[test]
fn a_subscriber_hears_of_updates_until_it_unsubscribes() {
    for revision in REVISIONS {
        let home = with_upstream(revision, "");
        let (client, resource) = (on_stdio(&home, json!({})), json!({ "uri": "notes://today" }));
        assert_eq!(client.request("resources/subscribe", resource.clone())["result"], json!({}));
        start(&client, tool("up_touch", json!({})));
        let is_update = |message: &Value| message["method"] == "notifications/resources/updated";
        assert_eq!(std::iter::repeat_with(|| client.receive()).find(is_update).unwrap()["params"], resource);
        client.request("resources/unsubscribe", resource);
        eventually(|| (result(&client, tool("up_touch", json!({}))).text() == "0").then_some(()));
    }
}

#[test]
fn a_long_list_comes_in_pages_and_trusts_no_hint() {
    let (home, description) = (Home::new(), "Words. ".repeat(300));
    let (menu, names) = (Menu::new(&home, "up", &[]), (100..700).map(|n| format!("get{n}")).collect::<Vec<_>>());
    menu.offer(&names.iter().map(|name| (name.as_str(), description.as_str())).collect::<Vec<_>>());
    home.ok(&format!("mcp add up --no-prefix {} {}", Menu::program().display(), menu.file.display()));
    home.ok("mcp use full");
    let client = on_stdio(&home, json!({}));
    let list = |params| client.request("tools/list", params);
    let first = list(json!({}))["result"].take();
    let second = list(json!({ "cursor": first["nextCursor"] }))["result"].take();
    assert!(first["nextCursor"].is_string() && second["nextCursor"].is_null());
    assert!([column(&first["tools"], "name"), column(&second["tools"], "name")].concat().ends_with(&names));
    assert_eq!(second["tools"][0]["annotations"]["readOnlyHint"], false);
    assert_eq!(list(json!({ "cursor": "nonsense" }))["error"]["code"], -32602);
}
