//! What a page can and can't reach. Every address here is a server that the test started.

use std::net::TcpListener;
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::Rig;
use super::lifecycle::launched;
use super::owners_chrome::OwnersChrome;
use crate::assert_contains;
use crate::support::{Client, Site, eventually};

/// A script that asks `site` for something in each way that a page can, and ends when all have failed or not.
fn reaching(site: &Site) -> String {
    let host = site.host();
    format!(
        "(() => {{
          const ended = (thing) => new Promise(done => thing.onload = thing.onerror = thing.onclose = thing.onmessage = done);
          const worker = (code) => ended(new Worker(URL.createObjectURL(new Blob([code]))));
          const socket = (path) => `new WebSocket('ws://{host}/${{path}}').onclose = () => postMessage(1)`;
          return Promise.allSettled([
            () => ended(Object.assign(new Image(), {{ src: 'http://{host}/image' }})),
            () => fetch('http://{host}/fetch', {{ mode: 'no-cors' }}),
            () => fetch('/away', {{ mode: 'no-cors' }}),
            () => ended(new WebSocket('ws://{host}/socket')),
            () => worker(`fetch('http://{host}/worker', {{ mode: 'no-cors' }}).finally(() => postMessage(1))`),
            () => worker(socket('worker-socket')),
            () => worker(`const inner = new Worker(URL.createObjectURL(new Blob([${{JSON.stringify(socket('nested'))}}])));
              inner.onmessage = inner.onerror = () => postMessage(1)`),
          ].map(async attempt => attempt())).then(all => all.length);
        }})()"
    )
}

fn redirect_away(rig: &Rig, to: &Site) {
    let response = format!("HTTP/1.1 302 Found\r\nLocation: {}\r\nContent-Length: 0\r\n\r\n", to.url("/redirected"));
    rig.site.route("/away", move |_: &str| response.clone());
}

#[test]
fn only_web_pages_are_shown() {
    let rig = Rig::new();
    rig.home.write("decoy.txt", "decoy words");
    let file = format!("file://{}", rig.home.demo.join("decoy.txt").display());
    rig.open(format!("<title>Start</title><a href='{file}'>File</a>"));
    let source = format!("view-source:{}", rig.site.url("/"));
    for url in [&file, "chrome://version", &source, "devtools://devtools/bundled/inspector.html", "data:text/html,a"] {
        assert_contains!(rig.cdp("navigate", json!({ "url": url })).expect("capability_denied"), "only http");
        rig.cdp("evaluate", json!({ "expression": format!("try {{ location = '{url}' }} catch {{}}") }));
    }
    rig.cdp("click", json!({ "selector": "a" })).text();
    assert!(!rig.cdp("read_page", json!({})).any_text().contains("decoy words"));

    let response = format!("HTTP/1.1 302 Found\r\nLocation: {file}\r\nContent-Length: 0\r\n\r\n");
    rig.site.route("/to-file", move |_: &str| response.clone());
    assert_ne!(rig.cdp("navigate", json!({ "url": rig.site.url("/to-file") })).code(), "ok");

    // Chrome itself lets a page go to a blob.
    rig.open(
        "<button onclick=\"location = window.URL.createObjectURL(new Blob(['a'], { type: 'text/html' }))\">Go</button>",
    );
    assert_contains!(rig.cdp("click", json!({ "selector": "button" })).text(), "only http");
    assert_contains!(rig.cdp("evaluate", json!({ "expression": "location.href" })).text(), "about:blank");
}

#[test]
fn a_site_that_is_not_allowed_gets_no_request() {
    let (rig, closed) = (Rig::new(), Site::new());
    redirect_away(&rig, &closed);
    for url in [closed.url("/direct"), rig.site.url("/away")] {
        let refusal = rig.cdp("navigate", json!({ "url": url })).expect("capability_denied");
        assert_contains!(refusal, format!("--allow-host {}", closed.host()));
    }
    let url = closed.url("/linked");
    rig.open(format!(
        "<iframe src={url}></iframe><a id=new href={url} target=_blank>New</a><a id=same href={url}>Same</a>"
    ));
    let reach = json!({ "expression": reaching(&closed) });
    assert_contains!(rig.cdp("evaluate", reach.clone()).text(), "7");
    rig.cdp("click", json!({ "selector": "#new" })).text();
    assert_contains!(rig.cdp("click", json!({ "selector": "#same" })).text(), "--allow-host");
    assert_eq!(closed.hits(), [""; 0]);

    // The same script gets through once the owner allows it, but our own ports never open.
    let own = [format!("127.0.0.1:{}", rig.server.port()), format!("127.0.0.1:{}", launched(&rig.home)["port"])];
    let hosts = [&rig.site.host(), &closed.host(), &own[0], &own[1]].map(|host| format!("--allow-host {host}"));
    let client = rig.server.client(&rig.home.token("wide", "write", &format!("browser {}", hosts.join(" "))));
    let cdp =
        |command: &str, payload: Value| client.call("chrome_cdp", json!({ "command": command, "payload": payload }));
    rig.site.page("/plain", "<title>Plain</title>");
    cdp("navigate", json!({ "url": rig.site.url("/plain") })).text();
    cdp("evaluate", reach).text();
    for path in ["/image", "/fetch", "/redirected", "/socket", "/worker", "/worker-socket", "/nested"] {
        assert_contains!(closed.hits().join("\n"), path);
    }
    for host in own {
        cdp("navigate", json!({ "url": format!("http://{host}/json/version") })).expect("capability_denied");
        cdp(
            "evaluate",
            json!({ "expression": format!("fetch('http://{host}/own', {{ mode: 'no-cors' }}).catch(() => {{}})") }),
        );
        assert_contains!(cdp("network", json!({})).text(), format!("403 GET http://{host}/own"));
    }
}

#[test]
fn a_download_stays_in_scratch_until_it_is_saved() {
    let rig = Rig::new();
    let head = "HTTP/1.1 200 OK\r\nContent-Disposition: attachment; filename=report.csv\r\nContent-Length:";
    rig.site.route("/report", move |_: &str| format!("{head} 4\r\n\r\na,b\n"));
    rig.open("<a href=/report>Report</a>");
    assert_contains!(rig.cdp("click", json!({ "selector": "a" })).text(), "A download started");
    assert_ne!(rig.cdp("save_download", json!({ "outputPath": "README.md/saved.csv" })).code(), "ok");
    assert_contains!(rig.cdp("save_download", json!({ "outputPath": "saved.csv" })).text(), "report.csv");
    assert_eq!(rig.home.read("saved.csv"), "a,b\n");
    assert!(!rig.home.path.join("Downloads").exists());
    rig.cdp("save_download", json!({ "outputPath": "again.csv" })).expect("not_found");

    assert_contains!(rig.cdp("navigate", json!({ "url": rig.site.url("/report") })).text(), "That is a download");
    rig.cdp("save_download", json!({ "outputPath": "again.csv" })).text();
}

#[test]
fn a_download_whose_frame_is_gone_is_dropped() {
    let (rig, removed) = (Rig::new(), Arc::new(Barrier::new(2)));
    let gate = Arc::clone(&removed);
    rig.site.route("/orphan", move |_: &str| {
        gate.wait();
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\na,b\n".into()
    });
    rig.open("<iframe></iframe>");
    let evaluate = |expression: &str| rig.cdp("evaluate", json!({ "expression": expression })).text();
    evaluate("Object.assign(frames[0].document.createElement('a'), { href: '/orphan', download: '' }).click()");
    eventually(|| rig.site.hits().contains(&"/orphan".into()).then_some(()));
    evaluate("document.querySelector('iframe').remove()");
    removed.wait();
    // A reply tells of what happened during its call.
    assert_contains!(evaluate("new Promise(done => setTimeout(done, 6000))"), "A download was dropped");
    let mut left = rig.home.program("find");
    left.arg(&rig.home.state).args(["-path", "*/downloads-*/*"]);
    assert_eq!(left.output().unwrap().stdout, b"");
}

#[test]
fn withdrawing_a_host_closes_its_open_tunnels() {
    let (rig, silent) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (kept, host) =
        (format!("mcp grant agent browser --allow-host {}", rig.site.host()), silent.local_addr().unwrap());
    rig.home.ok(&format!("{kept} --allow-host {host}"));
    rig.open("<title>Socket</title>");
    let evaluate = |expression: &str| rig.cdp("evaluate", json!({ "expression": expression })).text();
    evaluate(&format!("void (socket = new WebSocket('ws://{host}/'))"));
    let _open = silent.accept().unwrap();
    let is_closed = || evaluate("socket.readyState == WebSocket.CLOSED").contains("true");
    assert!(!is_closed());
    rig.home.ok(&kept);
    eventually(|| is_closed().then_some(()));
}

#[test]
fn a_debug_port_that_never_answers_holds_up_nobody_else() {
    let (rig, silent) = (Rig::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    rig.open("<title>Mine</title>");
    let port = silent.local_addr().unwrap().port();
    let client = rig.server.client(&rig.home.token("stuck", "write", &format!("browser --attach {port}")));
    std::thread::scope(|scope| {
        let stuck = scope.spawn(|| client.call("chrome_cdp", json!({ "command": "list_targets", "debug_port": port })));
        let unanswered = silent.accept().unwrap();
        assert_contains!(rig.cdp("list_targets", json!({})).text(), "Mine");
        assert!(!stuck.is_finished());
        drop(unanswered);
        assert_ne!(stuck.join().unwrap().code(), "ok");
    });
}

#[test]
fn downloads_stay_banned_in_the_owners_chrome_after_another_agent_leaves() {
    let (rig, private) = (Rig::new(), Site::new());
    let file = "HTTP/1.1 200 OK\r\nContent-Disposition: attachment; filename=a.csv\r\nContent-Length: 1\r\n\r\na";
    private.route("/file", move |_: &str| file.into());
    rig.site.page("/plain", "<title>Plain</title>");
    let chrome = OwnersChrome::start(&rig.home, 0, "about:blank");
    // The owner's own download is nobody's to cancel, so only the ban stops it.
    let owner_downloads = || {
        let _ = std::fs::remove_dir_all(rig.home.path.join("Downloads"));
        let asked = private.hits().len();
        chrome.open(&private.url("/file"));
        eventually(|| (private.hits().len() > asked).then_some(()));
        (0..100).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            rig.home.path.join("Downloads/a.csv").exists()
        })
    };
    eventually(|| owner_downloads().then_some(()));

    let grant = format!("browser --attach {} --allow-host {}", chrome.port, rig.site.host());
    for name in ["stays", "leaves"] {
        let opening = json!({ "command": "new_tab", "debug_port": chrome.port, "url": rig.site.url("/plain") });
        rig.server.client(&rig.home.token(name, "write", &grant)).call("chrome_cdp", opening).text();
    }
    rig.home.ok("mcp revoke leaves browser");
    eventually(|| (chrome.debuggers() == 1).then_some(()));
    eventually(|| (!owner_downloads()).then_some(()));
}

#[test]
fn the_clipboard_is_not_pasted() {
    let rig = Rig::new();
    rig.open("<input>");
    for key in ["Control+v", "ctrl+shift+V", "Meta+v", "Shift+Insert"] {
        assert_contains!(rig.cdp("press_key", json!({ "key": key })).expect("unsupported_operation"), "clipboard");
    }
}

#[test]
fn attaching_needs_a_grant_and_keeps_to_the_rule() {
    let (rig, private, closed) = (Rig::new(), Site::new(), Site::new());
    private.page("/", "<title>Private</title>");
    let chrome = OwnersChrome::start(&rig.home, 0, &private.url("/"));
    let hidden = eventually(|| chrome.pages().into_iter().find(|page| page["title"] == "Private"));
    let refusal = rig.cdp("list_targets", json!({ "debug_port": chrome.port })).expect("capability_denied");
    assert_contains!(refusal, format!("browser --attach {}", chrome.port));

    let grant = format!("browser --attach {} --allow-host {}", chrome.port, rig.site.host());
    let client = rig.server.client(&rig.home.token("attacher", "write", &grant));
    let cdp = |command: &str, payload: Value| {
        client.call("chrome_cdp", json!({ "command": command, "debug_port": chrome.port, "payload": payload }))
    };
    assert!(!cdp("list_targets", json!({})).text().contains("Private"));
    cdp("snapshot", json!({ "targetId": hidden["id"] })).expect("not_found");

    redirect_away(&rig, &closed);
    rig.site.page("/open", format!("<title>Open</title><a href={} target=_blank>New</a>", closed.url("/popup")));
    assert_contains!(cdp("navigate", json!({ "url": rig.site.url("/open") })).text(), "Open");
    assert_contains!(cdp("evaluate", json!({ "expression": reaching(&closed) })).text(), "7");
    assert_contains!(
        cdp("navigate", json!({ "url": rig.site.url("/away") })).expect("capability_denied"),
        "--allow-host"
    );
    let register = json!({ "expression": "navigator.serviceWorker.register('/worker.js')" });
    assert_contains!(cdp("evaluate", register).any_text(), "Service workers are blocked");
    // Such a tab has no opener.
    assert_contains!(cdp("press_key", json!({ "selector": "a", "key": "Control+Enter" })).text(), "A new tab opened");
    cdp("click", json!({ "selector": "a" })).text();
    assert_eq!(closed.hits(), [""; 0]);

    // The owner's own new tabs are not held up, or held to the rule.
    private.page("/later", "<title>Later</title>");
    chrome.open(&private.url("/later"));
    eventually(|| chrome.pages().into_iter().find(|page| page["title"] == "Later"));

    // One who only looks puts no rule on the tab.
    let grant = format!("browser --attach {} --allow-host {}", chrome.port, private.host());
    let onlooker = rig.server.client(&rig.home.token("onlooker", "read", &grant));
    let wide = rig.server.client(&rig.home.token("wide", "write", &format!("{grant} --allow-host {}", closed.host())));
    let on_hidden = |command: &str| json!({ "command": command, "debug_port": chrome.port, "targetId": hidden["id"] });
    assert_contains!(onlooker.call("chrome_cdp_observe", on_hidden("snapshot")).text(), "Private");
    let mut fetching = on_hidden("evaluate");
    fetching["expression"] = format!("fetch('{}', {{ mode: 'no-cors' }})", closed.url("/wide")).into();
    wide.call("chrome_cdp", fetching).text();
    assert_contains!(closed.hits().join("\n"), "/wide");

    drop(rig.server);
    let titles: Vec<_> = chrome.pages().iter().map(|page| page["title"].clone()).collect();
    assert!(titles.contains(&json!("Private")) && titles.contains(&json!("Open")), "{titles:?}");
}
