use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{Site, run, start_sshd};
use crate::assert_contains;
use crate::support::{Client, Home};

/// Every alias leads to a port of the test's own, which is closed, so that health shows the way and no more.
#[test]
fn aliases_resolve_as_they_do_for_ssh() {
    let site = Site::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (port, included) = (holder.local_addr().unwrap().port(), site.file("conf.d").display().to_string());
    site.write("conf.d/b.conf", "Host included\n User second\nHost never\n");
    site.write("conf.d/a.conf", "Host included\n User first\n");
    site.write("nested", "User nested\nHost *\n User leaked\n");
    let config = format!(
        "# it's a comment\nInclude \"{included}/*.conf\"\nHost equals\n\tUSER=one\n\tuser two\n\
         Host quoted\n User = \"a.b\" # why\nhost web-? !web-x\n User wild\n\
         Host 0.1\n HostName 127.0.%h\nHost outer\n Include {}\n\
         Host matched\n HostName 127.0.0.1\nMatch originalhost matched,other host 127.*\n User matcher\n\
         Match originalhost never exec true\n User unsure\n\
         Host *\n HostName 127.0.0.1\n Port {port}\n User fallback\n",
        site.file("nested").display()
    );
    let aliases = ["included", "equals", "quoted", "web-1", "web-x", "0.1", "outer", "matched", "me@equals"];
    site.write("config", &config);
    let expected = aliases.map(|alias| {
        let settings = run(&site.home, &format!("ssh -G -F {} {alias}", site.file("config").display()));
        let value = |key: &str| settings.lines().find_map(|line| line.strip_prefix(key)).unwrap().to_owned();
        format!("lead to {}@{}:{}.", value("user "), value("hostname "), value("port "))
    });

    site.write("config", format!("\u{feff}{}", config.replace('\n', "\r\n")));
    let server = site.home.serve("");
    let owner = site.home.owner(&server);
    for (number, (alias, expected)) in aliases.iter().zip(expected).enumerate() {
        let id = format!("p{number}");
        owner.call("register_project", json!({ "name": id, "target": format!("{alias}:/srv/{id}") })).text();
        let health = owner.call("check_project_health", json!({ "projectId": id })).record();
        assert_contains!(health["checks"][0]["message"], expected);
    }
}

#[test]
fn what_cannot_be_honoured_is_an_error() {
    let site = Site::new().acquainted();
    for (config, expected) in [
        ("ProxyCommand true", "ProxyCommand"),
        ("Match exec true\n HostName 127.0.0.1", "line 2, sets hostname under a Match"),
        ("Include config", "included too deeply"),
        ("ProxyJump 127.0.0.1", "is a loop"),
        ("User \"open", "unclosed quote"),
        ("IdentityFile %Z", "%Z"),
    ] {
        site.write("config", config);
        assert_contains!(site.try_add(&site.url(), ""), expected);
    }
    site.write("config", "ProxyJump none\nProxyCommand true\nMatch exec true\n ForwardAgent yes\n Port 1\n");
    assert_eq!(site.try_add(&site.url(), ""), "ok");
}

#[test]
fn an_alias_brings_its_key_and_its_own_known_hosts() {
    let site = Site::new();
    std::fs::copy(&site.sshd.key, site.file("key of box")).unwrap();
    let config = format!(
        "Host box\n HostName 127.0.0.1\n Port {}\n IdentityFile \"~/.ssh/key of %n\"\n\
         HostKeyAlias Boxed\n UserKnownHostsFile %d/.ssh/hosts/%k\n",
        site.sshd.port
    );
    site.write("config", config);
    assert_eq!(site.try_add(&format!("box:{}", site.home.demo.display()), "--accept-host-key"), "ok");
    assert_eq!(site.home.read(site.file("hosts/boxed")), format!("boxed {}\n", site.host_key("ed25519")));
}

#[test]
fn proxy_jump_goes_through_each_host() {
    let home = Home::new();
    let hosts = ["first", "second", "inner"].map(|name| (name, start_sshd(&home, name, "")));
    let block = |(name, sshd): &(&str, crate::support::Sshd)| {
        format!("Host {name}\n HostName 127.0.0.1\n Port {}\n IdentityFile {}\n", sshd.port, sshd.key.display())
    };
    let blocks: String = hosts.iter().map(block).collect();
    home.write(home.path.join(".ssh/config"), format!("{blocks} ProxyJump first,ssh://second\n"));

    let add = format!("mcp project add api ssh://inner{}", home.demo.display());
    assert_contains!(home.json(&add).1, format!("[127.0.0.1]:{} is unknown", hosts[0].1.port));
    home.ok(&format!("{add} --accept-host-key"));
    assert_eq!(home.read(home.path.join(".ssh/known_hosts")).lines().count(), 3);

    let server = home.serve("");
    let owner = home.owner(&server);
    assert_contains!(owner.call("read_files", json!({ "projectId": "api", "files": ["README.md"] })).text(), "# Demo");
    hosts[1].1.kill();
    let health = owner.call("check_project_health", json!({ "projectId": "api" })).record();
    assert_contains!(health["checks"][2], format!("jump host couldn't connect to 127.0.0.1 port {}", hosts[1].1.port));
}
