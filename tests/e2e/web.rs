//! `fetch_url`, and the grants `web` and `browser`.

use serde_json::json;

use crate::assert_contains;
use crate::support::{Client, Home, Reply, Site, column};

fn fetch(client: &impl Client, url: &str) -> Reply {
    client.call("fetch_url", json!({ "url": url }))
}

fn follow_advice(home: &Home, refusal: &str) {
    home.ok(refusal.split_once("can run: superagent ").unwrap().1);
}

#[test]
fn a_page_comes_as_markdown_once_the_owner_has_run_what_the_refusals_say() {
    let (home, site) = (Home::new(), Site::new());
    site.page(
        "/docs/a",
        "<style>p{}</style><h1>Caf&eacute;</h1><script>hidden()</script><p>See <a href='b?x=1'>the <b>rest</b></a>.",
    );
    let server = home.serve("");
    let client = server.client(&home.token("bot", "read", ""));
    follow_advice(&home, &fetch(&client, &site.url("/docs/a")).expect("grant_missing"));
    follow_advice(&home, &fetch(&client, &site.url("/docs/a")).expect("blocked_address"));
    assert_eq!(site.hits(), [""; 0]);

    let expected =
        format!("URL: {}\n\n# Café\n\nSee [the **rest**]({}).", site.url("/docs/a?key=k3y"), site.url("/docs/b?x=1"));
    assert_eq!(fetch(&client, &site.url("/docs/a?key=k3y")).text(), expected);
    assert!(!home.text("mcp audit").contains("k3y"));

    site.page("/based", "<base href=/docs/><a href=b>On</a>");
    assert_contains!(fetch(&client, &site.url("/based")).text(), site.url("/docs/b"));
    assert_contains!(home.text("mcp connections list"), site.host());
    fetch(&client, &site.url("/missing")).expect("not_found");
    fetch(&client, &format!("file://{}/README.md", home.demo.display())).expect("invalid_arguments");
    home.ok("mcp revoke bot web");
    fetch(&client, &site.url("/docs/a")).expect("grant_missing");
}

#[test]
fn a_redirect_is_judged_too_and_no_grant_opens_the_gateways_own_port() {
    let (home, site, other) = (Home::new(), Site::new(), Site::new());
    let (server, away) = (home.serve(""), other.url("/"));
    site.route("/away", move |_| format!("HTTP/1.1 302 Found\r\nLocation: {away}\r\nContent-Length: 0\r\n\r\n"));
    let grant = format!("web --allow-host {} --allow-host localhost:{}", site.host(), server.port());
    let client = server.client(&home.token("bot", "read", &grant));
    fetch(&client, &site.url("/away")).expect("blocked_address");
    assert_eq!((site.hits().len(), other.hits().len()), (1, 0));
    assert_contains!(fetch(&client, &server.at("/mcp")).expect("blocked_address"), "no grant opens");
}

#[test]
fn long_odd_and_hostile_pages_are_bounded() {
    let (home, site) = (Home::new(), Site::new());
    let (long, server) = ("é line\n".repeat(20_000), home.serve(""));
    let plain = |body: String| {
        move |_: &str| format!("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{body}")
    };
    site.route("/long", plain(long.clone()));
    site.route("/huge", plain("x".repeat(6 << 20)));
    site.route("/binary", plain("\0\0".into()));
    site.page("/deep", "<span>".repeat(100_000));
    let client = server.client(&home.token("bot", "read", &format!("web --allow-host {}", site.host())));

    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let reply = client.call("fetch_url", json!({ "url": site.url("/long"), "offset": offset }));
        read += reply.text().split_once("\n\n").unwrap().1.split("\n[Cut at").next().unwrap();
        offset = reply.meta("nextOffset").clone();
    }
    assert_eq!(read, long);
    client.call("fetch_url", json!({ "url": site.url("/long"), "offset": long.len() })).expect("invalid_arguments");
    fetch(&client, &site.url("/huge")).expect("too_large");
    fetch(&client, &site.url("/binary")).expect("unsupported_operation");
    fetch(&client, &site.url("/deep")).expect("too_large");
}

#[test]
fn a_port_that_a_connection_exposed_is_open_to_it_alone() {
    let home = Home::new();
    let server = home.serve("--allow-dangerous");
    let [client, stranger] = ["bot", "other"].map(|name| {
        let token = home.token(name, "write", "demo --capabilities read,execute");
        home.ok(&format!("mcp grant {name} web"));
        server.client(&token)
    });
    let start = json!({ "action": "start", "command": "python3 -m http.server -b 127.0.0.1 8000", "until": "Serving" });
    let id = client.call("process", start).meta("commandId").clone();
    let exposed = client.call("process", json!({ "action": "expose", "commandId": id, "port": 8000 })).record();
    let url = format!("{}README.md", exposed["url"].as_str().unwrap());
    assert_contains!(fetch(&client, &url).text(), "# Demo");
    fetch(&stranger, &url).expect("blocked_address");
}

#[test]
fn a_project_named_web_keeps_its_name_in_grants() {
    let home = Home::new();
    home.ok(&format!("mcp project add web {}", home.demo.display()));
    let server = home.serve("");
    let client = server.client(&home.token("bot", "read", "web"));
    let refusal = fetch(&client, "http://localhost:1/").expect("grant_missing");
    follow_advice(&home, &refusal);
    let access = client.call("list_project_access", json!({})).record();
    assert_eq!(
        (column(&access["grants"], "projectId"), column(&access["services"], "service")),
        (vec!["web".into()], vec!["web".into()])
    );
}
