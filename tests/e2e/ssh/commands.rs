//! What only a command on another host meets: a dropped connection, a poorer host, and few sessions.

use serde_json::json;

use crate::assert_contains;
use crate::support::{Client, Home, Http, Server, Sleepers, Sshd, eventually};

/// A client of `api`, which is the demo folder as an sshd with `settings` serves it.
fn served(home: &Home, settings: &str) -> (Sshd, Server, Http) {
    let sshd = Sshd::with(home.path.with_file_name("host"), settings);
    home.ok(&format!("mcp project add api '{}' --accept-host-key", sshd.url(&home.demo)));
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "api --capabilities read,write,execute,network"));
    (sshd, server, client)
}

#[test]
fn a_drop_in_the_middle_of_a_command_leaves_its_outcome_unknown_and_no_process() {
    for is_confined in [true, false] {
        let (home, sleepers) = (Home::new(), Sleepers::new());
        let (sshd, _server, client) = served(&home, "");
        if !is_confined {
            home.ok("mcp project allow api no-sandbox");
        }
        let command = format!("echo once >> runs; {} sleep 600", sleepers.detached());
        std::thread::scope(|scope| {
            let call = scope.spawn(|| client.exec(&command));
            sleepers.await_all();
            sshd.restart();
            let reply = call.join().unwrap();
            assert_contains!(reply.expect("outcome_unknown"), "not run again");
            assert_eq!(reply.meta("state"), "outcome_unknown");
        });
        eventually(|| (sleepers.count() == 0).then_some(()));
        assert!(client.exec("cat runs").text().ends_with("OUTPUT ---\nonce\n"));
    }
}

/// A forced command also makes sshd refuse to pass signals on.
#[test]
fn without_bubblewrap_commands_are_refused_until_the_owner_gives_them_the_users_rights() {
    let (home, sleepers) = (Home::new(), Sleepers::new());
    let hidden = "ForceCommand bwrap --dev-bind / / --ro-bind /dev/null /usr/bin/bwrap sh";
    let (_sshd, _server, client) = served(&home, hidden);
    let refusal = client.exec("touch ran").expect("sandbox_unavailable");
    assert!(!home.demo.join("ran").exists());
    home.ok(refusal.split_once("can run: superagent ").unwrap().1);
    client.exec("touch ran ../outside && ! env | grep SSH_").text();

    let started = client.exec(&sleepers.detached());
    sleepers.await_all();
    client.call("process", json!({ "action": "stop", "commandId": started.meta("commandId") })).text();
    eventually(|| (sleepers.count() == 0).then_some(()));
    home.ok("mcp project disallow api no-sandbox");
    client.exec("true").expect("sandbox_unavailable");
}

#[test]
fn more_commands_than_the_host_has_sessions_take_turns() {
    let home = Home::new();
    let (_sshd, _server, client) = served(&home, "MaxSessions 3");
    std::thread::scope(|scope| {
        for number in 0..8 {
            let client = &client;
            scope.spawn(move || client.exec(&format!("sleep 0.3; echo {number} >> runs")).text().len());
        }
    });
    let mut runs: Vec<u8> = home.read("runs").lines().map(|line| line.parse().unwrap()).collect();
    runs.sort_unstable();
    assert_eq!(runs, [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn network_true_is_the_hosts_own_network_and_the_approval_says_so() {
    let home = Home::new();
    let (_sshd, _server, client) = served(&home, "");
    let service = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!(": </dev/tcp/127.0.0.1/{}", service.local_addr().unwrap().port());
    assert_contains!(client.exec(&command).expect("command_failed"), "the host's loopback");

    home.ok("mcp grant bot api --capabilities read,execute --ask network");
    let online = json!({ "command": command, "network": true });
    let held = client.call("exec_command", online.clone());
    held.expect("approval_required");
    let shown = home.text(&format!("mcp approvals approve {}", held.meta("approvalId").as_str().unwrap()));
    assert_contains!(shown, "all that the host can reach, unfiltered");
    client.call("exec_command", online).text();
}

#[test]
fn allow_folders_and_odd_names_get_the_same_protection_as_the_root() {
    let home = Home::new();
    let (odd, extra) = ("-it's a\n$(touch x) *", home.path.join("extra"));
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}", "decoy".repeat(20));
    for folder in [home.demo.join(odd), extra.clone()] {
        for (name, content) in [(".ENV", "decoy"), ("deploy", &*key), (".vſcode/tasks.json", "{}"), ("open", "plain")]
        {
            home.write(folder.join(name), content);
        }
    }
    let sshd = Sshd::start(home.path.with_file_name("host"));
    home.write(sshd.home.join(".bashrc"), "echo Welcome; echo to the host >&2");
    home.ok(&format!("mcp project add api '{}&allow={}' --accept-host-key", sshd.url(&home.demo), extra.display()));
    let server = home.serve("--allow-dangerous");
    let client = server.client(&home.token("bot", "write", "api --capabilities read,write,execute"));
    for folder in [home.demo.join(odd), extra] {
        let enter = format!("cd {}", shlex::try_quote(folder.to_str().unwrap()).unwrap());
        let reply =
            client.exec(&format!("{enter}; cat * .ENV 2>&-; touch new .v*/new 2>&-; ls new .v*/new 2>&-; true"));
        assert!(reply.text().ends_with("OUTPUT ---\nplainnew\n"), "{reply:?}");
    }
}

#[test]
fn a_host_with_busybox_utilities_protects_the_same_files() {
    let home = Home::new();
    let utilities = ["sh", "find", "grep", "readlink", "head", "tr", "sleep", "env", "sort"];
    let swaps = utilities.map(|name| format!("--ro-bind /usr/bin/busybox $(realpath /bin/{name})")).join(" ");
    let (_sshd, _server, client) = served(&home, &format!("ForceCommand bwrap --dev-bind / / {swaps} sh"));
    home.write("api/.env", "decoy");
    home.write("api/.vscode/tasks.json", "{}");
    home.write("deploy", "-----BEGIN PRIVATE KEY-----\ndecoy");
    let tries = "exec 2>&-; cat api/.env deploy /etc/shadow README.md; touch api/.vscode/new .git/new || echo refused";
    let reply = client.exec(tries);
    assert!(reply.text().ends_with("OUTPUT ---\n# Demo\nrefused\n"), "{reply:?}");
    assert!(!home.demo.join("api/.vscode/new").exists() && !home.demo.join(".git/new").exists());
}

#[test]
fn the_gateways_folder_on_the_host_is_hidden_even_inside_the_project() {
    let home = Home::new();
    let (_sshd, _server, client) = served(&home, &format!("SetEnv HOME={}", home.demo.display()));
    home.write(".cache/superagent/git/HEAD", "decoy");
    assert!(client.exec("ls -A .cache/superagent").text().ends_with("OUTPUT ---\n"));
    client.exec("mv .cache stolen").expect("command_failed");
}

#[test]
fn a_linked_worktree_brings_its_repository_and_a_forged_one_does_not() {
    let home = Home::new();
    let main = home.repository("main");
    std::fs::remove_dir_all(&home.demo).unwrap();
    let mut git = home.program("git");
    git.current_dir(&main).args(["worktree", "add", "-q", "--orphan", "-b", "side"]).arg(&home.demo);
    assert!(git.status().unwrap().success());
    let (_sshd, _server, client) = served(&home, "");
    assert_contains!(client.exec("git status").text(), "On branch side");
    home.write(main.join(".git/worktrees/demo/gitdir"), "/elsewhere/.git");
    client.exec(&format!("cat {}/.git/HEAD", main.display())).expect("command_failed");
}
