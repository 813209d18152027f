//! Claiming and sharing tabs, between agents and between gateway processes.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use super::Rig;
use super::owners_chrome::OwnersChrome;
use crate::assert_contains;
use crate::support::{Client, Home, Http, Reply, Server, Site, column, eventually};

const COUNTER: &str = r#"<title>Counter</title><button onclick="this.textContent = 'Pressed'">Press</button>"#;

/// A connection with a gateway process of its own.
struct Agent {
    server: Option<Server>,
    client: Http,
    port: u16,
}

impl Agent {
    fn start(home: &Home, token: &str, port: u16) -> Self {
        let (server, _) = home.serve_open();
        Self { client: server.client(token), server: Some(server), port }
    }

    #[track_caller]
    fn gateway(&self, action: &str, arguments: Value) -> Reply {
        self.client.call("browser_gateway", merged(arguments, json!({ "action": action, "port": self.port })))
    }

    #[track_caller]
    fn cdp(&self, command: &str, payload: Value) -> Reply {
        self.client.call("chrome_cdp", json!({ "command": command, "debug_port": self.port, "payload": payload }))
    }

    /// The id of the tab with the counter, once it has loaded.
    fn counter(&self) -> Value {
        eventually(|| {
            let found = self.gateway("discover", json!({})).0["structuredContent"]["pages"].clone();
            Some(found.as_array()?.iter().find(|page| page["title"] == "Counter")?["targetId"].clone())
        })
    }
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

struct Contest {
    ann: Agent,
    bob: Agent,
    chrome: OwnersChrome,
    site: Site,
    home: Home,
}

impl Contest {
    fn new() -> Self {
        let (home, site) = (Home::new(), Site::new());
        site.page("/counter", COUNTER);
        let chrome = OwnersChrome::start(&home, 0, &site.url("/counter"));
        let grant = format!("browser --attach {} --allow-host {}", chrome.port, site.host());
        let [ann, bob] =
            ["ann", "bob"].map(|name| Agent::start(&home, &home.token(name, "write", &grant), chrome.port));
        Self { ann, bob, chrome, site, home }
    }
}

#[test]
fn a_second_process_is_refused_until_approved_and_then_only_observes() {
    let Contest { ann, bob, chrome, .. } = &Contest::new();
    let tab = json!({ "targetId": ann.counter() });
    let on_tab = |more| merged(tab.clone(), more);
    let press = json!({ "selector": "button" });
    let execute = |command: &str, payload: &Value| on_tab(json!({ "command": command, "payload": payload }));
    let sight = |command: &str| {
        let arguments = on_tab(json!({ "command": command, "debug_port": chrome.port }));
        let label = (command == "click_label").then(|| json!({ "payload": { "label": "Press" } }));
        bob.client.call("chrome_vision", merged(arguments, label.unwrap_or(json!({}))))
    };

    let claims = std::thread::scope(|scope| {
        let racers = [ann, bob].map(|agent| scope.spawn(|| agent.gateway("claim", tab.clone())));
        racers.map(|racer| racer.join().unwrap().code().to_owned())
    });
    match claims.each_ref().map(String::as_str) {
        ["ok", "capability_denied"] => {}
        ["capability_denied", "ok"] => drop(bob.gateway("release", tab.clone()).text()),
        other => panic!("{other:?}"),
    }
    let claimed = ann.gateway("claim", tab.clone()).record();
    assert_eq!(claimed["status"], "owner");
    assert_eq!(claimed["session"]["agentId"], ann.gateway("identity", json!({})).record()["agentId"]);
    assert!(!claimed.to_string().contains("oken"), "{claimed}");

    for action in ["claim", "release", "share", "events", "heartbeat", "pending"] {
        bob.gateway(action, tab.clone()).expect("capability_denied");
    }
    bob.gateway("execute", execute("snapshot", &json!({}))).expect("capability_denied");
    assert_contains!(bob.cdp("read_page", tab.clone()).expect("capability_denied"), "request_attach");
    sight("perceive_page").expect("capability_denied");
    ann.gateway("request_attach", tab.clone()).expect("invalid_arguments");

    let ask = |role: &str| json!({ "requestId": bob.gateway("request_attach", on_tab(json!({ "role": role }))).record()["requestId"] });
    let request = ask("contributor");
    bob.gateway("approve_attach", request.clone()).expect("capability_denied");
    ann.gateway("deny_attach", request.clone()).text();
    assert_eq!(bob.gateway("poll_attach", request).record()["status"], "denied");
    let request = ask("observer");
    assert_eq!(bob.gateway("poll_attach", request.clone()).record()["status"], "pending");
    bob.cdp("snapshot", tab.clone()).expect("capability_denied");
    assert_eq!(ann.gateway("pending", json!({})).record()["requests"][0]["requestId"], request["requestId"]);
    ann.gateway("approve_attach", request.clone()).text();
    assert_eq!(bob.gateway("poll_attach", request).record()["status"], "approved");

    assert_contains!(bob.gateway("execute", execute("snapshot", &json!({}))).text(), "Press");
    sight("perceive_page").text();
    bob.gateway("execute", execute("click", &press)).expect("capability_denied");
    sight("click_label").expect("capability_denied");
    for (command, payload) in
        [("click", press.clone()), ("evaluate", json!({ "expression": "1" })), ("close_tab", json!({}))]
    {
        assert_contains!(bob.cdp(command, on_tab(payload)).expect("capability_denied"), "observer");
    }
    assert!(!bob.cdp("read_page", tab.clone()).text().contains("Pressed"));

    let cursor = bob.gateway("events", tab.clone()).record()["cursor"].clone();
    let seen = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| bob.gateway("wait_events", on_tab(json!({ "cursor": cursor }))).record());
        assert_contains!(ann.gateway("execute", execute("click", &press)).text(), "Revision: 1");
        watcher.join().unwrap()
    });
    assert_eq!(column(&seen["events"], "kind"), ["acted"]);
    assert_contains!(bob.cdp("read_page", tab.clone()).text(), "Pressed");

    ann.gateway("approve_attach", ask("contributor")).text();
    let at = |revision: u64| merged(execute("click", &press), json!({ "expectedRevision": revision }));
    bob.gateway("execute", at(0)).expect("file_changed");
    bob.gateway("execute", at(1)).text();
    bob.gateway("execute", execute("close_tab", &json!({}))).expect("invalid_arguments");
    bob.gateway("leave", tab.clone()).text();
    bob.cdp("snapshot", tab.clone()).expect("capability_denied");
    ann.gateway("policy", on_tab(json!({ "enabled": false }))).text();
    bob.gateway("request_attach", tab.clone()).expect("capability_denied");
    ann.gateway("release", tab.clone()).text();
    bob.cdp("click", on_tab(press)).text();

    let attachable = json!([{ "kind": "attach", "port": chrome.port }]);
    assert_eq!(bob.gateway("managed", json!({})).record()["registrations"], attachable);
}

#[test]
fn a_claim_outlives_its_process_but_not_its_browser() {
    let Contest { mut ann, bob, chrome, site, home } = Contest::new();
    let tab = json!({ "targetId": ann.counter(), "agentId": "writer" });
    let bearing = |token: &Value| merged(tab.clone(), json!({ "sessionToken": token }));
    let token = ann.cdp("claim_target", tab.clone()).record()["sessionToken"].clone();
    ann.cdp("heartbeat_session", bearing(&token)).text();
    ann.cdp("snapshot", bearing(&"0".repeat(64).into())).expect("capability_denied");
    bob.cdp("snapshot", bearing(&token)).expect("capability_denied");
    assert!(!bob.cdp("list_sessions", json!({})).text().contains(token.as_str().unwrap()));
    let found = Command::new("grep").args(["-rqF", "-D", "skip", token.as_str().unwrap()]).arg(&home.state).status();
    assert_eq!(found.unwrap().code(), Some(1), "the token is on disk");

    let heir = Agent::start(&home, &ann.client.token, chrome.port);
    heir.cdp("recover_session", tab.clone()).expect("capability_denied");
    let queued =
        || bob.cdp("coordinator_status", json!({})).record()["queue"][tab["targetId"].as_str().unwrap()].clone();
    let impatient = |token| merged(bearing(token), json!({ "queue_wait_ms": 0 }));
    std::thread::scope(|scope| {
        let waiting = merged(bearing(&token), json!({ "command": "wait_for", "text": "Never", "timeout_ms": 30_000 }));
        let call = json!({ "name": "superagent_chrome_cdp", "arguments": merged(waiting, json!({ "debug_port": chrome.port })) });
        let request =
            ann.client.post().json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call }));
        scope.spawn(|| drop(request.send().and_then(|response| response.text())));
        eventually(|| (queued() == 1).then_some(()));
        heir.cdp("snapshot", impatient(&token)).expect("server_busy");
        let next = scope.spawn(|| heir.cdp("snapshot", merged(bearing(&token), json!({ "queue_wait_ms": 30_000 }))));
        eventually(|| (queued() == 2).then_some(()));
        ann.server = None;
        assert_contains!(next.join().unwrap().text(), "Press");
    });

    bob.cdp("recover_session", tab.clone()).expect("capability_denied");
    let recovered = heir.cdp("recover_session", tab.clone()).record()["sessionToken"].clone();
    heir.cdp("snapshot", bearing(&token)).expect("capability_denied");
    heir.cdp("snapshot", impatient(&recovered)).text();

    let port = chrome.port;
    drop(chrome);
    eventually(|| TcpStream::connect(("127.0.0.1", port)).is_err().then_some(()));
    let _chrome = OwnersChrome::start(&home, port, &site.url("/counter"));
    let reopened = heir.counter();
    assert_contains!(heir.cdp("heartbeat_session", bearing(&recovered)).expect("not_found"), "restarted");
    assert_eq!(bob.counter(), reopened);
    let running = bob.client.call("list_running_chrome", json!({})).record();
    let with_ports: Vec<_> =
        running["browsers"].as_array().unwrap().iter().filter(|it| it["debugPort"].is_u64()).collect();
    assert_eq!(with_ports.iter().map(|it| &it["debugPort"]).collect::<Vec<_>>(), [port], "{running}");
    assert_eq!(bob.cdp("list_sessions", json!({})).record()["sessions"], json!([]));
    let lost = json!({ "previousTargetId": tab["targetId"], "recoverByUrl": true, "sessionToken": recovered });
    bob.cdp("recover_target", lost.clone()).expect("capability_denied");
    let moved = heir.cdp("recover_target", lost.clone()).record();
    assert_eq!((&moved["targetId"], &moved["agentId"]), (&reopened, &tab["agentId"]));
    heir.cdp("recover_target", lost).expect("capability_denied");
}

#[test]
fn agents_of_one_connection_lease_its_own_tabs_unseen_by_others() {
    let rig = Rig::new();
    rig.site.page("/counter", COUNTER);
    let launched = rig.client.call("launch_chrome", json!({ "url": rig.site.url("/counter") }));
    assert_contains!(launched.text(), "Press");
    let tab = json!({ "targetId": launched.meta("targetId") });
    let agent = |name: &str| merged(tab.clone(), json!({ "agentId": name }));
    let token = rig.cdp("claim_target", agent("writer")).record()["sessionToken"].clone();
    let writer = merged(agent("writer"), json!({ "sessionToken": token }));
    rig.cdp("claim_target", agent("reader")).expect("capability_denied");
    rig.cdp("snapshot", agent("writer")).expect("capability_denied");
    rig.cdp("recover_session", agent("writer")).expect("capability_denied");
    rig.cdp("snapshot", json!({ "sessionToken": token })).expect("invalid_arguments");
    rig.cdp("snapshot", merged(writer.clone(), json!({ "priority": 10 }))).expect("invalid_arguments");
    rig.cdp("get_cookies", writer.clone()).expect("unsupported_operation");
    assert_contains!(rig.cdp("snapshot", writer.clone()).text(), "Press");
    let by_title = json!({ "titleSubstring": "COUNT" });
    rig.client.call("close_chrome_window", by_title.clone()).expect("capability_denied");
    rig.client.call("close_chrome_profile", json!({})).expect("capability_denied");

    let other = rig.another_client("other");
    let found = other.call("browser_gateway", json!({ "action": "discover" })).record();
    assert_eq!(found["summary"]["claims"], 0);
    assert!(!found.to_string().contains("Counter"), "{found}");
    for action in ["claim", "request_attach"] {
        other.call("browser_gateway", merged(tab.clone(), json!({ "action": action }))).expect("not_found");
    }
    other.call("close_chrome_profile", json!({ "profileName": "Default" })).text();

    rig.cdp("release_target", writer.clone()).text();
    rig.cdp("snapshot", writer).expect("not_found");
    assert_contains!(rig.cdp("snapshot", tab).text(), "Press");
    let managed = rig.client.call("browser_gateway", json!({ "action": "managed" })).record();
    assert_eq!(column(&managed["registrations"], "kind"), ["launched"]);
    rig.client.call("close_chrome_window", by_title.clone()).text();
    eventually(|| (rig.client.call("close_chrome_window", by_title.clone()).code() == "no_match").then_some(()));
    rig.client.call("close_chrome_window", json!({})).text();
    assert_contains!(rig.client.call("launch_chrome", json!({ "dryRun": true })).text(), "not running");
}

#[test]
fn profiles_are_listed_without_accounts_and_never_opened() {
    let rig = Rig::new();
    let account = json!({ "name": "Ada", "user_name": "ada@example.com" });
    let state = json!({ "profile": { "last_used": "Profile 1", "info_cache": { "Profile 1": account } } });
    rig.home.write(rig.home.path.join(".config/chromium/Local State"), format!("\u{feff}{state}\r\n"));
    let listed = rig.client.call("list_chrome_profiles", json!({})).record();
    assert_eq!(listed["profiles"], json!([{ "browser": "Chromium", "profileName": "Profile 1", "lastUsed": true }]));
    rig.client.call("list_chrome_profiles", json!({ "customUserDataPath": "." })).expect("invalid_arguments");
    rig.client.call("launch_chrome", json!({ "userDataDir": "." })).expect("invalid_arguments");
    for tool in ["launch_chrome", "close_chrome_profile"] {
        rig.client.call(tool, json!({ "profileName": "Profile 1" })).expect("unsupported_operation");
    }
}
