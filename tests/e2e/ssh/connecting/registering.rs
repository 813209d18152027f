use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::Site;
use crate::assert_contains;
use crate::support::{Client, Http, Server, SignIn, column};

/// Too long for DNS, so the resolver refuses it without asking anyone.
fn impossible_name() -> String {
    format!("{}.invalid", "x".repeat(70))
}

fn admin(site: &Site) -> (Server, Http) {
    site.home.ok("yolo full");
    let token = site.home.token("admin", "admin", "");
    let server = site.home.serve("");
    let client = server.client(&token);
    (server, client)
}

#[test]
fn folders_are_resolved_on_the_host_and_remotes_pinned() {
    let site = Site::new().acquainted();
    let (machine, remote_home) = (format!("127.0.0.1:{}", site.sshd.port), &site.sshd.home);
    fs::create_dir(remote_home.join("it's $x")).unwrap();
    symlink(&site.home.demo, remote_home.join("link")).unwrap();
    super::run(&site.home, "git remote add origin https://git.invalid/demo.git");

    let added = site.home.ok(&format!("mcp project add api 'ssh://{machine}/~/link/?allow=~/it%27s%20$x'"));
    assert_eq!(added["project"]["target"], format!("{}?allow={}/it's%20$x", site.url(), remote_home.display()));
    assert_eq!(added["project"]["remotes"]["origin"]["url"], "https://git.invalid/demo.git");

    symlink(site.home.demo.join(".git"), remote_home.join("hidden")).unwrap();
    site.write("config", format!("Host box\n HostName 127.0.0.1\n Port {}\n", site.sshd.port));
    for (target, expected) in [
        ("box:link".to_owned(), "already the project api"),
        ("box:~/hidden".to_owned(), "Git's own"),
        ("box:gone".to_owned(), "has no folder"),
        (format!("{}/README.md", site.url()), "has no folder"),
        ("ssh://box/~?allow=relative".to_owned(), "not an absolute path"),
    ] {
        assert_contains!(site.try_add(&target, ""), expected);
    }
    assert_eq!(site.try_add("box:", ""), "ok");
}

#[test]
fn a_host_that_is_down_is_registered_as_typed_and_settled_later() {
    let site = Site::new();
    site.sshd.kill();
    symlink(&site.home.demo, site.home.path.join("link")).unwrap();
    let typed = site.keyed_url().replacen("code/demo", "link", 1);
    let added = site.home.ok(&format!("mcp project add api {typed}"));
    assert_eq!(added["project"]["target"], typed);
    assert_contains!(added["warning"], "registered as typed");
    assert_contains!(site.try_add(&format!("ssh://127.0.0.1:{}/~/x", site.sshd.port), ""), "provider_unavailable");
    assert_eq!(site.home.json("mcp project connect api").0, 1);

    site.sshd.restart();
    assert_contains!(site.home.json("mcp project connect api").1, "is unknown");
    assert_eq!(site.home.ok("mcp project connect api --accept-host-key")["updated"]["target"], site.keyed_url());
}

#[test]
fn a_client_connects_to_nothing_before_approval() {
    let site = Site::new();
    let (_server, client) = admin(&site);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let target = format!("ssh://{}/srv/api", listener.local_addr().unwrap());
    let register = |target: String| json!({ "name": "api", "type": "ssh", "target": target });

    client.call("register_project", register(target.clone())).expect("approval_required");
    assert_contains!(site.home.ok("mcp approvals list"), "with your SSH keys");
    for query in ["key=/k", "allow=/etc"] {
        client.call("register_project", register(format!("{target}?{query}"))).expect("owner_only");
    }
    let accepting = json!({ "name": "api", "target": target, "acceptHostKey": true });
    client.call("register_project", accepting).expect("owner_only");
    let chain = client.call("register_project", json!({ "name": "all", "type": "chain" }));
    assert_contains!(chain.expect("unsupported_operation"), "superagent_manage_workspace_chain");
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_client_gets_no_home_folder_and_sees_no_key() {
    let site = Site::new().acquainted();
    let (_server, client) = admin(&site);
    site.home.ok("mcp connections trust admin");
    let at = |path: &str| format!("ssh://127.0.0.1:{}{path}", site.sshd.port);
    symlink(&site.sshd.home, site.home.path.join("link")).unwrap();
    for path in ["/", "/~", "/home/someone", &format!("{}/link", site.home.path.display())] {
        client.call("register_project", json!({ "name": "wide", "target": at(path) })).expect("protected_path");
    }

    site.home.ok(&format!("mcp project add api {}", site.keyed_url()));
    site.home.ok("mcp grant admin api");
    let api = json!({ "projectId": "api" });
    for (tool, arguments) in [
        ("list_projects", json!({})),
        ("discover_projects", json!({})),
        ("get_project", api.clone()),
        ("switch_workspace", api.clone()),
        ("update_project", api),
    ] {
        assert!(!client.call(tool, arguments).text().contains("key="), "{tool}");
    }
    assert_contains!(site.home.ok("mcp project list"), "key=");

    let other = at(site.home.repository("other").to_str().unwrap());
    let moved = client.call("update_project", json!({ "projectId": "api", "target": other })).record();
    assert_eq!((&moved["updated"]["target"], &moved["revokedGrants"]), (&json!(other), &json!(1)));
}

#[test]
fn health_tells_the_stages_apart() {
    let site = Site::new().acquainted();
    let root = site.home.repository("api");
    site.home.ok(&format!("mcp project add api ssh://127.0.0.1:{}{}", site.sshd.port, root.display()));
    let server = site.home.serve("");
    let owner = site.home.owner(&server);
    let failing = || {
        let health = owner.call("check_project_health", json!({ "projectId": "api", "timeoutMs": 15000 })).record();
        let (names, states) = (column(&health["checks"], "name"), column(&health["checks"], "status"));
        assert_eq!(names, ["settings", "dns", "tcp", "host_key", "login", "root"]);
        let at = states.iter().position(|state| state != "healthy")?;
        assert!(states[at] == "unavailable" && states[at + 1..].iter().all(|state| state == "skipped"), "{health}");
        assert!(health["status"] == "unavailable" && health["remediationHints"][0].is_string(), "{health}");
        Some(names[at].clone())
    };

    assert_eq!(failing(), None);
    fs::remove_dir_all(root).unwrap();
    assert_eq!(failing().unwrap(), "root");
    fs::remove_file(site.file("id_ed25519")).unwrap();
    assert_eq!(failing().unwrap(), "login");
    fs::remove_file(site.file("known_hosts")).unwrap();
    assert_eq!(failing().unwrap(), "host_key");
    site.sshd.kill();
    assert_eq!(failing().unwrap(), "tcp");
    site.write("config", format!("HostName {}", impossible_name()));
    assert_eq!(failing().unwrap(), "dns");
    site.write("config", "ProxyCommand true");
    assert_eq!(failing().unwrap(), "settings");
}

#[test]
fn exceptions_are_about_the_host_and_are_disclosed() {
    let site = Site::new().acquainted();
    site.home.ok(&format!("mcp project add api {}", site.url()));
    let data = site.sshd.home.join("data");
    fs::write(&data, "").unwrap();
    let reads = |command: &str| site.home.ok(command)["project"]["allowedReads"].clone();
    assert_eq!(reads("mcp project allow api read '~/data'"), json!([data]));
    assert!([Value::Null, json!([])].contains(&reads("mcp project disallow api read '~/data'")));
    for (what, expected) in
        [("read '~'", "undo the sandbox"), ("read '~/gone'", "has no file"), ("port 5432", "no relay")]
    {
        assert_contains!(site.home.json(&format!("mcp project allow api {what}")).1, expected);
    }
    let secret = site.home.ok(&format!("mcp project allow api secret {}/.env", site.home.demo.display()));
    assert_eq!(secret["project"]["allowedSecrets"], json!([".env"]));

    site.home.ok("mcp project allow api no-sandbox");
    let server = site.home.serve("--allow-dangerous");
    let overview = site.home.owner(&server).call("get_workspace", json!({ "projectId": "api" })).text();
    assert_contains!(overview, format!("Host: 127.0.0.1:{} (SSH)\nCommands: not sandboxed", site.sshd.port));
    let page = SignIn::new(&server).with("scope", "mcp:tools mcp:tools:write").unlock(&site.home);
    assert_contains!(page.html, "all the rights of the remote user");
}
