//! Whom a message reaches when it names no call, and under which URI.

use super::*;

fn saying(method: &str, each: &[Value]) -> Value {
    let messages: Vec<_> = each.iter().map(|params| json!({ "method": method, "params": params })).collect();
    tool("up_say", json!({ "messages": messages }))
}

fn heard(client: &Lines, method: &str) -> Value {
    std::iter::repeat_with(|| client.receive()).find(|message| message["method"] == method).unwrap()["params"].take()
}

fn answer(client: &Lines, question: &Value, result: Value) {
    client.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }).to_string());
}

#[test]
fn logs_that_name_no_call_end_once_connections_share_the_process() {
    let home = with_upstream("old", "");
    let server = serve(&home);
    let [ann, bob] = ["ann", "bob"].map(|name| Stateless::granted(&home, &server, name, ""));
    let hears_log = |client: &Stateless| {
        let mut params = saying("notifications/message", &[json!({ "level": "info", "data": "whose" })]);
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/logLevel": "info",
        });
        let request = client.0.post().header("mcp-protocol-version", "2026-07-28").header("mcp-method", "tools/call");
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let body = request.header("mcp-name", "up_say").json(&call).send().unwrap().text().unwrap();
        assert_contains!(body, "said");
        body.contains("whose")
    };
    assert_eq!([&ann, &ann, &bob, &ann].map(hears_log), [true, true, false, false]);
}

#[test]
fn parallel_calls_each_get_their_own_question() {
    let home = with_upstream("old", "--interactive");
    let server = serve(&home);
    let client = &Stateless::granted(&home, &server, "ann", "");
    std::thread::scope(|scope| {
        for message in ["One", "Two", "Three", "Four"] {
            scope.spawn(move || {
                let asked = result(client, asking(message));
                assert_contains!(asked.0["inputRequests"], message);
                assert_eq!(result(client, answering(asking(message), &asked, "Ann")).text(), format!("{message} Ann"));
            });
        }
    });
}

#[test]
fn a_question_ends_on_both_sides_when_either_gives_up() {
    let home = with_upstream("old", "--interactive");
    let client = on_stdio(&home, json!({ "elicitation": {} }));
    start(&client, asking("Never mind"));
    let question = next(&client, "elicitation/create");
    std::fs::write(home.path.join("go"), "").unwrap();
    assert_eq!(next(&client, "notifications/cancelled")["params"]["requestId"], question["id"]);

    let client = on_stdio(&home, json!({ "elicitation": {} }));
    start(&client, asking("Hello"));
    next(&client, "elicitation/create");
    client.send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#);
    eventually(|| (events(&home, "refused") == 1).then_some(()));
}

#[test]
fn a_client_hears_that_its_own_elicitation_is_complete() {
    const COMPLETE: &str = "notifications/elicitation/complete";
    let home = with_upstream("old", "--interactive");
    let client = on_stdio(&home, json!({ "elicitation": { "url": {} } }));
    let more = json!({ "mode": "url", "url": "https://example.com", "elicitationId": "mine" });
    start(&client, tool("up_ask", json!({ "message": "Hello", "more": more })));
    answer(&client, &next(&client, "elicitation/create"), accepting("Ann"));
    reply(&client);
    start(&client, saying(COMPLETE, &["another", "mine"].map(|id| json!({ "elicitationId": id }))));
    assert_eq!(heard(&client, COMPLETE)["elicitationId"], "mine");
}

#[test]
fn a_subscription_covers_the_parts_of_its_resource() {
    const UPDATED: &str = "notifications/resources/updated";
    let home = with_upstream("old", "");
    let client = on_stdio(&home, json!({}));
    client.request("resources/subscribe", json!({ "uri": "notes://today" }));
    start(&client, saying(UPDATED, &["notes://today-not", "notes://today/noon"].map(|uri| json!({ "uri": uri }))));
    assert_eq!(heard(&client, UPDATED)["uri"], "notes://today/noon");
}

#[test]
fn a_resource_comes_whole_under_the_uri_that_was_asked_for() {
    let (home, program) = (with_upstream("old", ""), Menu::program().with_file_name("asking-server"));
    home.ok(&format!("mcp add twin {} old {}", program.display(), home.path.display()));
    let server = serve(&home);
    let client = server.client(&home.token("ann", "write", "upstream:twin"));
    for uri in ["twin+notes://today", "twin+notes://day/1"] {
        let read = client.request("resources/read", json!({ "uri": uri }));
        let content = &read["result"]["contents"][0];
        assert_eq!((content["uri"].as_str(), content["text"].as_str().map(str::len)), (Some(uri), Some(100_000)));
    }
}
