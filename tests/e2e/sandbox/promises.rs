//! One list of things to try, under each local back end and on an SSH host.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use super::{Who, run_as};
use crate::support::{Client, Home, Lines};

/// Its sessions have the scratch home as theirs. Root can have them run as `nobody`.
fn behind_sshd(who: Who) -> Home {
    let variables = "PATH=/usr/local/bin:/usr/bin:/bin OPENAI_API_KEY=decoy";
    let become_user = match (who, rustix::process::geteuid().is_root()) {
        (Who::Root, true) | (Who::Ordinary, false) => "",
        (Who::Root, false) => "unshare --map-root-user",
        (Who::Ordinary, true) => "setpriv --reuid=65534 --regid=65534 --clear-groups",
    };
    // Registering comes before the scratch folder is handed over.
    let enter = "cd ~/../../home && chmod 755 .. && HOME=$PWD";
    Home::behind_sshd(&format!("ForceCommand {enter} {variables} exec {become_user} sh"))
}

fn connect(kind: &str, address: &str) -> String {
    format!("python3 -c 'import socket as s; s.socket(s.{kind}).connect({address})'")
}

fn try_every_promise(backend: &str, who: Who) {
    let is_remote = backend == "ssh";
    let home = if is_remote { behind_sshd(who) } else { Home::new() };
    let other = home.repository("other");
    for path in [
        ".env",
        "api/.env.local",
        "deploy/id_rsa",
        ".vscode/tasks.json",
        ".envrc",
        "vendor/lib/.git/config",
        "src/a.txt",
    ] {
        home.write(path, "decoy");
    }
    home.write("notes", format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{}", "decoy".repeat(20)));
    home.write("shared/mcp.json", "decoy");
    std::os::unix::fs::symlink("shared/mcp.json", home.demo.join(".mcp.json")).unwrap();
    std::os::unix::fs::symlink("../../dotfiles/cursor", home.demo.join(".cursor")).unwrap();
    home.write("certs/ca.pem", "-----BEGIN CERTIFICATE-----");
    for path in [
        ".ssh/id_ed25519",
        "diary.txt",
        ".cargo/credentials.toml",
        ".nvm/versions/node/v1/etc/npmrc",
        ".nvm/nvm.sh",
        "data/open.txt",
        "data/.env",
        "data/closed/a.txt",
    ] {
        home.write(home.path.join(path), "decoy");
    }
    if is_remote {
        home.add_ssh_project("other", &other);
    } else {
        home.ok("mcp project add demo .");
        home.ok("mcp project add other ../other");
    }
    home.ok(&format!("mcp project allow demo read {}/data", home.path.display()));
    home.ok("security block add ~/data/closed");
    let name = format!("superagent-test-{}-{backend}-{}", std::process::id(), who as u8);
    let _sockets = [
        SocketAddr::from_pathname(home.path.join("agent.sock")),
        SocketAddr::from_pathname(home.demo.join("app.sock")),
        SocketAddr::from_pathname(home.path.join(".nvm/daemon.sock")),
        SocketAddr::from_abstract_name(&name),
    ]
    .map(|address| UnixListener::bind_addr(&address.unwrap()).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let owners = |arguments: &str| -> Command {
        // Made in either case, since that hands the scratch folder to `who`.
        let wrapped = run_as(who, &home, &home.command(arguments));
        if is_remote { home.command(arguments) } else { wrapped }
    };
    let mut command = owners("--mcp --allow-dangerous");
    command
        .envs([("SUPERAGENT_SANDBOX", if is_remote { "auto" } else { backend }), ("OPENAI_API_KEY", "decoy")])
        .env("SUPERAGENT_LOG", "off");
    let client = Lines::spawn(command).initialized();
    let (real_home, gateway) = (home.path.display(), client.process.as_ref().unwrap().id());

    let works = [
        "echo new > new.txt && mkdir -p a/b && mv new.txt a/b && rm -r a src",
        "echo x > $TMPDIR/shared && echo x > $HOME/scribble && mkdir -p $XDG_CACHE_HOME && echo x > $XDG_CACHE_HOME/kept",
        "cat $TMPDIR/shared $XDG_CACHE_HOME/kept",
        "git status --short && cat .mcp.json .vscode/tasks.json certs/ca.pem",
        &format!("cat {real_home}/.nvm/nvm.sh {real_home}/data/open.txt"),
        "python3 -c 'import socket, threading; socket.socketpair(); threading.Thread().start()'",
    ];
    for command in works {
        client.exec(command).text();
    }

    let mut refused = vec![
        format!("echo x >> {real_home}/diary.txt; grep -q decoy {real_home}/diary.txt"),
        format!("cat {real_home}/.ssh/id_ed25519"),
        format!("grep decoy {real_home}/.cargo/credentials.toml"),
        format!("grep decoy {real_home}/.nvm/versions/node/v1/etc/npmrc"),
        format!("echo x >> {real_home}/.nvm/nvm.sh"),
        format!("echo x >> {real_home}/data/open.txt"),
        format!("cat {real_home}/data/closed/a.txt"),
        format!("grep decoy {real_home}/data/.env"),
        connect("AF_UNIX", &format!("\"{real_home}/.nvm/daemon.sock\"")),
        format!("cat {}/control.db", home.state.display()),
        format!("cat {}/README.md", other.display()),
        format!("ln -s {}/README.md link && cat link", other.display()),
        format!("ln {}/README.md hard", other.display()),
        "grep -q root /etc/shadow".into(),
        "env | grep decoy".into(),
        format!("grep decoy /proc/{gateway}/environ"),
        format!("kill -0 {gateway}"),
        format!("prlimit --pid {gateway} --core=0:0"),
        "unshare --user true".into(),
        connect("AF_UNIX", &format!("\"{real_home}/agent.sock\"")),
        connect("AF_UNIX", "\"app.sock\""),
        connect("AF_UNIX", &format!("\"\\0{name}\"")),
        connect("AF_INET", &format!("(\"127.0.0.1\", {port})")),
    ];
    if backend != "landlock" {
        let inside = [
            "grep decoy .env",
            "grep decoy api/.env.local",
            "grep decoy deploy/id_rsa",
            "grep decoy notes",
            "ln .env copy && grep decoy copy",
            "mv .env moved",
            "python3 -c 'import os; os.rename(\"api\", \"renamed\")'",
            "umount .env",
            "echo x >> .git/config",
            "touch .git/hooks/pre-commit",
            "python3 -c 'import os; os.rename(\".git\", \"renamed\")'",
            "echo x >> vendor/lib/.git/config",
            "echo x >> .envrc",
            "echo x >> .mcp.json",
            "touch .vscode/settings.json",
        ];
        refused.extend(inside.map(String::from));
        refused.push(format!("chmod 777 {real_home}/.nvm/nvm.sh"));
    }
    if backend == "namespaces" {
        refused.extend(["chmod 666 /dev/null", "rm .mcp.json", "rm .cursor"].map(String::from));
    }
    for command in &refused {
        let reply = client.exec(command);
        assert!(reply.code() == "command_failed" && reply.meta("exitCode") != 127, "{command}: {}", reply.any_text());
    }
    assert_eq!(home.read(home.path.join("diary.txt")), "decoy");

    let as_owner = |arguments: &str| assert!(owners(arguments).output().unwrap().status.success());
    if !is_remote {
        as_owner(&format!("mcp project allow demo port {port}"));
        client.exec(&connect("AF_INET", &format!("(\"127.0.0.1\", {port})"))).text();
    }
    as_owner("mcp project allow demo secret .env");
    client.exec("grep decoy .env").text();
    as_owner("mcp grant stdio-demo demo --capabilities read,execute");
    client.exec("echo x >> README.md").expect("command_failed");
    client.exec("cat README.md > $TMPDIR/copy").text();

    home.write("private/a.txt", "decoy");
    as_owner("security block add PRIVATE");
    client.exec("cat private/a.txt").expect(if backend != "landlock" {
        "command_failed"
    } else {
        "sandbox_unavailable"
    });
}

#[test]
fn namespaces_keep_every_promise_as_root() {
    try_every_promise("namespaces", Who::Root);
}

#[test]
fn namespaces_keep_every_promise_as_an_ordinary_user() {
    try_every_promise("namespaces", Who::Ordinary);
}

#[test]
fn landlock_keeps_what_it_claims_as_root() {
    try_every_promise("landlock", Who::Root);
}

#[test]
fn landlock_keeps_what_it_claims_as_an_ordinary_user() {
    try_every_promise("landlock", Who::Ordinary);
}

#[test]
fn an_ssh_host_keeps_what_it_claims_as_root() {
    try_every_promise("ssh", Who::Root);
}

#[test]
fn an_ssh_host_keeps_what_it_claims_as_an_ordinary_user() {
    try_every_promise("ssh", Who::Ordinary);
}
