//! Every command of `chrome_cdp`, the forms its arguments take, and its files.

use serde_json::{Value, json};

use super::Rig;
use crate::support::{Client, Reply, column, eventually};

#[track_caller]
fn has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in: {}", text.as_ref());
}

#[track_caller]
fn run(rig: &Rig, command: &str) -> String {
    rig.cdp(command, json!({})).text()
}

#[track_caller]
fn evaluate(rig: &Rig, expression: &str) -> String {
    rig.cdp("evaluate", json!({ "expression": expression })).text()
}

/// The width and height of the PNG in a reply.
#[track_caller]
fn picture_size(reply: &Reply) -> (u32, u32) {
    reply.text();
    assert_eq!(reply.0["content"][1]["mimeType"], "image/png");
    let png = data_encoding::BASE64.decode(reply.0["content"][1]["data"].as_str().unwrap().as_bytes()).unwrap();
    let number = |at: usize| u32::from_be_bytes(png[at..at + 4].try_into().unwrap());
    (number(16), number(20))
}

fn response(headers: &str, body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\n{headers}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
}

#[test]
fn slips_are_named_and_a_reader_only_observes() {
    let rig = Rig::new();
    let refusal = |arguments: Value| rig.client.call("chrome_cdp", arguments).expect("invalid_arguments");
    has(refusal(json!({ "command": "navigat" })), "Did you mean `navigate`?");
    has(refusal(json!({ "command": "claim_targt" })), "Did you mean `claim_target`?");
    has(refusal(json!({ "command": "screenshot", "full_page": true })), "Did you mean `fullPage`?");
    has(refusal(json!({ "command": "click", "payload": "{\"target_id\":\"a\"}" })), "Did you mean `targetId`?");
    has(refusal(json!({ "command": "reload", "index": 1 })), "It takes auto_snapshot");
    has(refusal(json!({ "command": "click", "index": 1, "payload": { "index": 2 } })), "Pass it once");
    has(refusal(json!({ "command": "click", "index": 1, "selector": "a" })), "only one of");
    has(refusal(json!({ "command": "click", "index": "first" })), "`index`");
    has(refusal(json!({ "command": "click", "payload": "{index" })), "not JSON");
    has(refusal(json!({ "command": "set_viewport", "width": 0, "height": 9 })), "out of range");
    has(refusal(json!({ "command": "pdf" })), "`outputPath`");
    has(refusal(json!({ "command": "claim_target", "agent_id": "a" })), "Did you mean `agentId`?");
    has(refusal(json!({})), "`command`");

    let reader = rig.server.client(&rig.home.token("reader", "read", "browser"));
    let observe = |arguments: Value| reader.call("chrome_cdp_observe", arguments);
    has(observe(json!({ "command": "list_targets" })).text(), "No tab is open");
    has(observe(json!({ "command": "snapshot" })).expect("not_found"), "No tab is open");
    for arguments in [
        json!({ "command": "evaluate", "expression": "1" }),
        json!({ "command": "navigate", "url": rig.site.url("/") }),
        json!({ "command": "click", "index": 1 }),
        json!({ "command": "get_cookies" }),
        json!({ "command": "screenshot", "outputPath": "a.png" }),
        json!({ "command": "claim_target" }),
    ] {
        has(observe(arguments).expect("invalid_arguments"), "does more than look");
    }
    let call = json!({ "name": "superagent_chrome_cdp", "arguments": { "command": "list_targets" } });
    assert_eq!(reader.call("tool_preflight", call).record()["code"], "insufficient_oauth_scope");

    let asker = rig.server.client(&rig.home.token("asker", "write", "browser --ask"));
    let typing = json!({ "command": "type", "payload": "{\"index\":2,\"text\":\"a\\nb\"}" });
    asker.call("chrome_cdp", typing).expect("approval_required");
    let preview = column(&rig.home.ok("mcp approvals list")["approvals"], "preview").concat();
    has(preview, "type in the gateway's own Chrome\n  index: 2\n  text: a\\nb");
    assert_eq!(rig.site.hits(), Vec::<String>::new());
}

#[test]
fn tabs_open_travel_and_close_with_arguments_in_any_form() {
    let rig = Rig::new();
    let buttons: String = (1..=50).map(|number| format!("<button>b{number}</button>")).collect();
    rig.site.page("/one", format!("<title>One</title>{buttons}"));
    rig.site.page("/two", "<title>Two</title><a href=/one>second</a>");
    let (one, two) = (rig.site.url("/one?token=hush"), rig.site.url("/two"));
    let call = |arguments: Value| rig.client.call("chrome_cdp", arguments);

    let first = call(json!({ "command": "navigate", "payload": json!({ "url": one }).to_string() }));
    has(first.text(), "\"b35\"");
    assert!(!first.text().contains("\"b36\""));
    let quiet = call(json!({ "command": "navigate", "payload": { "url": two }, "auto_snapshot": false })).text();
    assert!(quiet.contains("Two") && !quiet.contains("second"), "{quiet}");
    has(run(&rig, "go_back"), "\"b1\"");
    has(run(&rig, "go_forward"), "\"second\"");
    rig.cdp("go_forward", json!({})).expect("not_found");
    rig.site.page("/two", "<title>Two</title><a href=/one>changed</a>");
    has(run(&rig, "reload"), "\"changed\"");

    let (first, second) = (first.meta("targetId"), call(json!({ "command": "new_tab", "url": one })));
    has(run(&rig, "read_page"), "b50");
    has(run(&rig, "list_targets"), &format!("{} | Two | {two}", first.as_str().unwrap()));
    rig.cdp("activate", json!({ "targetId": first })).text();
    has(rig.client.call("chrome_cdp_observe", json!({ "command": "snapshot" })).text(), "\"changed\"");
    rig.cdp("close_tab", json!({ "targetId": second.meta("targetId") })).text();
    assert_eq!(rig.cdp("list_targets", json!({})).meta("targets").as_array().unwrap().len(), 1);

    has(run(&rig, "get_cookies"), "Cookies: 0");
    let token = &rig.cdp("claim_target", json!({ "targetId": first, "agentId": "a" })).record()["sessionToken"];
    let bearer = json!({ "targetId": first, "agentId": "a", "sessionToken": token });
    assert_ne!(rig.cdp("reload", json!({ "targetId": first })).code(), "ok");
    has(rig.cdp("read_page", json!({})).any_text(), "targetId");
    rig.cdp("reload", bearer.clone()).text();
    has(rig.cdp("get_cookies", bearer.clone()).expect("unsupported_operation"), "claimed");
    rig.cdp("release_target", bearer).text();

    evaluate(&rig, "'hush'");
    let tab =
        rig.client.call("browser_gateway", json!({ "action": "discover" })).record()["pages"][0]["targetId"].clone();
    rig.client.call("browser_gateway", json!({ "action": "claim", "targetId": tab })).text();
    let payload = json!({ "url": rig.site.url("/?hush") });
    rig.client.call(
        "browser_gateway",
        json!({ "action": "execute", "targetId": tab, "command": "navigate", "payload": payload }),
    );
    let audit = rig.home.ok("mcp audit").to_string();
    crate::assert_contains!(audit, "execute navigate http://127.0.0.1");
    assert!(audit.contains("navigate http://127.0.0.1") && !audit.contains("hush"), "{audit}");
}

#[test]
fn reading_is_paged_and_an_endless_script_is_stopped() {
    let rig = Rig::new();
    rig.site.page("/inner", "<p>framed words</p><a href=/deep>deep</a>");
    let page = format!(
        "<h1>Café</h1><p hidden>unseen</p><div><template shadowrootmode=open><p>shaded words</p></template></div>
         <a href=/a>first</a> <a href=/b>second</a><input name=mail required><iframe src={}></iframe>",
        rig.site.other_url("/inner")
    );
    let headers = "Content-Type: text/html; charset=utf-8\r\nContent-Security-Policy: script-src 'none'\r\n\
                   Set-Cookie: id=7; HttpOnly";
    rig.site.route("/strict", move |_: &str| response(headers, &page));
    rig.cdp("navigate", json!({ "url": rig.site.url("/strict") })).text();

    rig.cdp("wait_for", json!({ "text": "framed words" })).text();
    assert_eq!(run(&rig, "read_page"), "Café\nshaded words\nfirst second\n\n[frame]\nframed words\ndeep");
    has(rig.cdp("read_page", json!({ "offset": 3, "max_chars": 3 })).text(), "é\ns\n[");
    assert_eq!(rig.cdp("read_page", json!({ "selector": "h1" })).text(), "Café");
    rig.cdp("read_page", json!({ "selector": "'); document.body.remove(); ('" })).expect("command_failed");
    has(rig.cdp("extract_links", json!({ "max_links": 1, "offset": 1 })).text(), "/b\n[1 more. Pass offset 2.]");
    has(rig.cdp("extract_links", json!({ "pattern": "DEEP" })).text(), "Links: 1\ndeep | http://localhost");
    has(rig.cdp("snapshot", json!({ "pattern": "second", "compact": true })).text(), "link \"second\"");
    has(run(&rig, "check_form"), "1 of 1\nmail: ");
    has(run(&rig, "get_cookies"), "id=7 | 127.0.0.1/ httpOnly");
    has(run(&rig, "media_devices"), "Media devices: ");
    has(run(&rig, "network"), "/strict");

    for (source, result) in [
        ("{ a: [1n, new Set([2])] }", r#"{"a":["1",[2]]}"#),
        ("const a = 2; a * 3 // six", "6"),
        ("const a = await Promise.resolve(4); return a", "4"),
        ("document.querySelector('h1');", "<h1>Café</h1>"),
        ("'\\ud800'", "\u{fffd}"),
        ("console.log('noted')", "undefined"),
    ] {
        assert_eq!(evaluate(&rig, source), result);
    }
    let logged = rig.cdp("console", json!({ "pattern": "noted" }));
    has(logged.text(), "Lines: 1\n");
    has(rig.cdp("console", json!({ "after": logged.meta("after"), "pattern": "noted" })).text(), "Lines: 0\n");
    has(rig.cdp("evaluate", json!({ "expression": "missing()" })).expect("command_failed"), "ReferenceError");
    has(evaluate(&rig, "window.runs = (window.runs ?? 0) + 1; 'x'.repeat(20000) + 'y'.repeat(9e7)"), "offset 20000");
    has(rig.cdp("evaluate", json!({ "offset": 19_999, "max_chars": 2 })).text(), "xy\n");
    for endless in
        ["while (true);", "await new Promise((go) => setTimeout(go)); while (true);", "new Promise(() => {})"]
    {
        rig.cdp("evaluate", json!({ "expression": endless, "timeout_ms": 300 })).expect("timeout");
        assert_eq!(evaluate(&rig, "runs"), "1");
    }
}

#[test]
fn acts_pointer_and_device_reach_the_page() {
    let rig = Rig::new();
    rig.open(
        "<!doctype html><meta name=viewport content='width=device-width'><body style='height: 20000px; margin: 0; user-select: none'>
         <input onkeydown='if (event.key == `Enter`) out.innerText = `sent ${value}`'>
         <select><option>red<option>blue</select><button onclick='out.innerText = prompt(`Name?`)'>Ask</button>
         <p id=out></p><p id=from>from</p><p id=to>to</p>
         <script>onmousemove = (e) => window.at = [e.x, e.y]; onmouseup = (e) => window.up = [e.target.id, e.y]</script>",
    );
    rig.cdp("type", json!({ "selector": "input", "text": "`${1}`" })).text();
    rig.cdp("press_key", json!({ "key": "Enter" })).text();
    assert_eq!(rig.cdp("verify_action", json!({ "text": "sent `${1}`", "url": "127" })).meta("verified"), true);
    has(rig.cdp("verify_action", json!({ "selector": "table", "timeout_ms": 0 })).text(), "Not verified");
    rig.cdp("select", json!({ "selector": "select", "values": ["blue"] })).text();
    assert_eq!(evaluate(&rig, "document.querySelector('select').value"), "blue");
    has(rig.cdp("click", json!({ "index": 3, "screenshot": true })).text(), "Name?");
    has(run(&rig, "get_dialogs"), "Name?");
    rig.cdp("handle_dialog", json!({ "promptText": "Ada" })).text();
    rig.cdp("wait_for", json!({ "text": "Ada" })).text();
    has(run(&rig, "get_dialogs"), "No dialog");

    rig.cdp("move_mouse", json!({ "x": 40, "y": 200, "smooth": true })).text();
    rig.cdp("move_cursor", json!({ "dx": 5 })).text();
    assert_eq!(evaluate(&rig, "at"), "[45,200]");
    run(&rig, "show_cursor");
    has(run(&rig, "get_cursor"), "45,200 and shown");
    assert_eq!(evaluate(&rig, "document.documentElement.children.length"), "3");
    run(&rig, "hide_cursor");
    assert_eq!(evaluate(&rig, "document.documentElement.children.length"), "2");
    rig.cdp("drag_and_drop", json!({ "source": "#from", "target": "#to" })).text();
    assert_eq!(evaluate(&rig, "up[0]"), "to");
    rig.cdp("drag", json!({ "source": { "x": 50, "y": 250 }, "dy": 30 })).text();
    assert_eq!(evaluate(&rig, "up[1]"), "280");
    rig.cdp("scroll", json!({ "dy": 300 })).text();
    assert_eq!(evaluate(&rig, "scrollY"), "300");

    let screen = "[innerWidth, devicePixelRatio, navigator.maxTouchPoints > 0]";
    let own = evaluate(&rig, screen);
    let turned =
        rig.cdp("emulate_device", json!({ "preset": "mobile", "orientation": "landscape", "screenshot": true }));
    assert_eq!(picture_size(&turned), (844, 390));
    assert_eq!(evaluate(&rig, screen), "[844,3,true]");
    rig.cdp("set_viewport", json!({ "width": 3000, "height": 1000 })).text();
    assert!((1560..=1568).contains(&picture_size(&rig.cdp("screenshot", json!({}))).0));
    rig.cdp("set_device", json!({ "preset": "reset" })).text();
    eventually(|| (evaluate(&rig, screen) == own).then_some(()));
    let long = rig.cdp("screenshot", json!({ "fullPage": true }));
    has(long.text(), "20000 high");
    assert_eq!(picture_size(&long).1, 7800);
}

#[test]
fn files_pass_only_through_a_granted_project() {
    let rig = Rig::new();
    rig.home.write("notes.txt", "plain");
    rig.home.write(".env", "KEY=decoy");
    rig.home.write("../beside.txt", "decoy");
    rig.site.route("/report", |_: &str| response("Content-Disposition: attachment; filename=report.csv", "a,b"));
    rig.open("<input type=file multiple><a href=/report>Report</a>");

    let stranger = rig.server.client(&rig.home.token("stranger", "write", "browser"));
    let reader = rig.server.client(&rig.home.token("reader", "write", "browser"));
    rig.home.ok("mcp grant reader demo --capabilities read");
    for command in ["screenshot", "pdf", "save_download"] {
        let arguments = json!({ "command": command, "outputPath": "out", "projectId": "demo" });
        stranger.call("chrome_cdp", arguments.clone()).expect("grant_missing");
        reader.call("chrome_cdp", arguments).expect("capability_denied");
        rig.cdp(command, json!({ "outputPath": "../out" })).expect("outside_project");
    }
    let upload = json!({ "command": "upload_file", "filePath": "notes.txt", "projectId": "demo" });
    stranger.call("chrome_cdp", upload).expect("grant_missing");
    rig.cdp("upload_file", json!({ "files": ["../beside.txt"] })).expect("outside_project");
    rig.cdp("upload_file", json!({ "files": ["notes.txt", ".env"] })).expect("protected_path");
    assert_eq!(evaluate(&rig, "document.querySelector('input').files.length"), "0");
    rig.cdp("upload_file", json!({ "files": ["notes.txt"] })).text();
    assert_eq!(evaluate(&rig, "document.querySelector('input').files[0].text()"), "plain");

    for (command, path, start) in [
        ("screenshot", "out/a.png", &b"\x89PNG"[..]),
        ("screenshot", "out/a.JPG", b"\xff\xd8"),
        ("pdf", "out/a.pdf", b"%PDF"),
    ] {
        rig.cdp(command, json!({ "outputPath": path })).text();
        assert!(std::fs::read(rig.home.demo.join(path)).unwrap().starts_with(start), "{path}");
    }

    let entries = || rig.home.demo.read_dir().unwrap().count();
    let before = entries();
    rig.cdp("click", json!({ "selector": "a" })).text();
    rig.cdp("save_download", json!({ "outputPath": "out" })).expect("invalid_arguments");
    let save = || rig.cdp("save_download", json!({ "outputPath": "out/saved.csv" }));
    has(eventually(|| Some(save()).filter(|reply| reply.code() == "ok")).text(), "report.csv");
    assert_eq!((rig.home.read("out/saved.csv").as_str(), entries()), ("a,b", before));
    save().expect("not_found");
}
