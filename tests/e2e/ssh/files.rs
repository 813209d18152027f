//! File tools on a real sshd: odd hosts, odd names, links, and a connection that drops.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Place, Reply, eventually};

const NAMES: [&str; 8] =
    ["a b", "it's", "say \"hi\"", "two\nlines", "-rf", "$(touch pwned)`touch pwned`", "é*[?]\\n!", "-d/ end \n"];

fn write(client: &impl Client, path: &str, content: &str) -> Reply {
    client.call("write_files", json!({ "files": [{ "filePath": path, "content": content }] }))
}

fn read(client: &impl Client, path: impl AsRef<Path>) -> Reply {
    client.call("read_files", json!({ "files": [path.as_ref()] }))
}

fn program(folder: &Path, name: &str, script: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Sessions find their programs in `bin` first.
fn with_path(bin: &Path, rest: &str) -> Home {
    Home::behind_sshd(&format!("SetEnv PATH={}{rest} HOME={}", bin.display(), bin.display()))
}

fn uses_odd_names(home: &Home) {
    let (_server, client) = home.serve_open();
    for name in NAMES {
        let content = format!("needle in {name:?} '%s' \\0 \0");
        write(&client, name, &content).text();
        assert_eq!(home.read(name), content);
        write(&client, name, "needle\n").text();
        assert_contains!(read(&client, name).text(), "1: needle");
    }
    let found = client.call("grep_search", json!({ "query": "NEEDLE$" }));
    assert_eq!(found.text().lines().count(), NAMES.len(), "{}", found.text());
    for name in NAMES {
        client.call("move_file", json!({ "source": name, "destination": format!("-moved/{name}") })).text();
        assert_eq!(home.read(format!("-moved/{name}")), "needle\n");
    }
    client.call("delete_files", json!({ "files": ["-moved", "-d"], "recursive": true })).text();
    assert_eq!(home.demo.read_dir().unwrap().count(), 2);
}

#[test]
fn odd_names_are_safe_under_any_login_shell_with_a_chatty_profile() {
    for shell in ["bash", "tcsh", "fish"] {
        let login =
            format!("ForceCommand printf 'Welcome\\0!\\n'; echo mail >&2; exec {shell} -c \"$SSH_ORIGINAL_COMMAND\"");
        uses_odd_names(&Home::behind_sshd(&login));
    }
}

fn busybox() -> tempfile::TempDir {
    let bin = tempfile::tempdir().unwrap();
    let installed = std::process::Command::new("/bin/busybox").args(["--install", "-s"]).arg(bin.path()).status();
    assert!(installed.unwrap().success());
    bin
}

#[test]
fn a_host_with_only_busybox_will_do() {
    let bin = busybox();
    uses_odd_names(&with_path(bin.path(), ""));
}

#[test]
fn rg_and_grep_find_what_a_local_search_finds() {
    let (bin, mut answers) = (busybox(), Vec::new());
    for home in [Home::new(), Home::on(Place::Ssh), with_path(bin.path(), "")] {
        home.write(".gitignore", "*.log\n");
        home.write("a.log", "fn skipped()\n");
        home.write("src/a.rs", "\u{feff}fn main() {\r\n    let ÉTÉ = 12;\r\n}\r\n");
        home.write("src/b.rs", format!("{}fn far() {{}}\nfn last(a.b)", "x".repeat(5000)));
        home.write("src/key", format!("-----BEGIN PRIVATE KEY-----\n{}\nfn \n", "A".repeat(64)));
        home.write(".env", "fn secret\n");
        home.write("blob", format!("fn a()\n{}\0", "a\n".repeat(5000)));
        home.write("mac", "a\rpin\rb\nlast pin");
        home.write("big.txt", "filler 7\n".repeat(200_000) + "filler 8\n");
        let (_server, client) = home.serve_open();
        let queries = [
            json!({ "query": r"^fn \w+\(" }),
            json!({ "query": "été = \\d+;$" }),
            json!({ "query": "été", "caseSensitive": true }),
            json!({ "query": "(a.b)", "isRegex": false }),
            json!({ "query": r"\w [89]" }),
            json!({ "query": r"\{\r" }),
            json!({ "query": r"^pin|\<last\>" }),
            json!({ "query": "[^a-z0-9 ]", "include": "mac" }),
            json!({ "query": r"(|x)pin\z" }),
            json!({ "query": "fn|let", "offset": 1, "limit": 2, "include": "*.rs" }),
        ];
        answers.push(queries.map(|query| client.call("grep_search", query).text()));
    }
    assert_contains!(answers[0][4], "big.txt:200001: filler 8");
    assert_eq!(answers[0], answers[1]);
    assert_eq!(answers[0], answers[2]);
}

#[test]
fn a_link_swapped_in_after_the_check_is_not_followed() {
    let bin = tempfile::tempdir().unwrap();
    let home = with_path(bin.path(), ":/usr/bin:/bin");
    fs::write(home.path.join("decoy"), "outside").unwrap();
    home.write("note", "inside");
    // The last moment at which a command could do it.
    program(bin.path(), "head", &format!("ln -sf {}/decoy note; exec /usr/bin/head \"$@\"", home.path.display()));
    let (_server, client) = home.serve_open();
    assert_eq!(read(&client, "note").code(), "io_error");
    assert!(home.demo.join("note").is_symlink());
}

#[test]
fn allowed_folders_count_as_the_project_and_no_more() {
    let home = Home::new();
    let logs = home.path.join("logs");
    home.write(logs.join("app.txt"), "started\n");
    home.write(logs.join(".env"), "A=1\n");
    home.write(home.path.join("other.txt"), "started\n");
    symlink("../other.txt", logs.join("out")).unwrap();
    home.ok(&format!(
        "mcp project add api '{}&allow={}' --accept-host-key",
        home.sshd().url(&home.demo),
        logs.display()
    ));
    let client = home.stdio("--allow-dangerous -w api");

    assert_contains!(read(&client, logs.join("app.txt")).text(), "1: started");
    let found = client.call("grep_search", json!({ "query": "started", "path": logs }));
    assert_eq!(found.text(), format!("{}/app.txt:1: started\n", logs.display()));
    assert_eq!(read(&client, logs.join(".env")).code(), "protected_path");
    for outside in [logs.join("out"), logs.join("../other.txt"), home.path.join("other.txt")] {
        assert_eq!(read(&client, outside).code(), "outside_project");
    }
    assert_eq!(client.call("delete_files", json!({ "files": [logs], "recursive": true })).code(), "outside_project");
    write(&client, logs.join("new/a.txt").to_str().unwrap(), "a").text();
    assert_eq!(home.read(logs.join("new/a.txt")), "a");
    home.ok("undo");
    assert!(!logs.join("new").exists());
}

#[test]
fn a_read_after_a_drop_connects_again_and_nothing_falls_back_to_this_machine() {
    let home = Home::on(Place::Ssh);
    let (_server, client) = home.serve_open();
    let logins = || fs::read_to_string(home.sshd().folder.join("log")).unwrap().matches("Accepted publickey").count();
    read(&client, "README.md").text();
    let before = logins();
    write(&client, "a", "a").text();
    client.call("grep_search", json!({ "query": "Demo" })).text();
    assert_eq!(logins(), before);

    home.sshd().restart();
    assert_contains!(read(&client, "README.md").text(), "# Demo");
    home.sshd().kill();
    assert_eq!(read(&client, "README.md").code(), "provider_unavailable");
    assert_eq!(write(&client, "b", "b").code(), "provider_unavailable");
    assert!(!home.demo.join("b").exists());
}

/// Makes `call`, and kills sshd once the host is in `step`, which goes on after that.
fn cut_at(step: &str, call: impl FnOnce(&Home, &crate::support::Http) -> Reply + Send) -> (Home, Reply, usize) {
    let bin = tempfile::tempdir().unwrap();
    let home = with_path(bin.path(), ":/usr/bin:/bin");
    let (_server, client) = home.serve_open();
    let [reached, go, done] = ["reached", "go", "done"].map(|name| bin.path().join(name));
    let pause = "echo >>$HOME/reached; for _ in $(seq 3000); do [ -e $HOME/go ] && break; sleep 0.01; done";
    program(bin.path(), step, &format!("{pause}; /usr/bin/{step} \"$@\"; code=$?; : >$HOME/done; exit $code"));
    let reply = std::thread::scope(|scope| {
        let calling = scope.spawn(|| call(&home, &client));
        eventually(|| reached.exists().then_some(()));
        home.sshd().drop_connections();
        fs::write(&go, "").unwrap();
        calling.join().unwrap()
    });
    eventually(|| done.exists().then_some(()));
    let times = fs::read(reached).unwrap().len();
    fs::remove_file(bin.path().join(step)).unwrap();
    (home, reply, times)
}

#[test]
fn a_write_that_is_cut_has_an_unknown_outcome_and_can_be_undone() {
    let (home, reply, times) = cut_at("mv", |_, client| write(client, "README.md", "new\n"));
    assert_eq!((reply.code(), times), ("outcome_unknown", 1));
    assert_eq!(home.read("README.md"), "new\n");
    home.ok("undo");
    assert_eq!(home.read("README.md"), "# Demo\n");
}

#[test]
fn a_large_write_that_is_cut_leaves_the_old_file_whole() {
    let (home, reply, _) = cut_at("cat", |_, client| write(client, "README.md", &"x".repeat(8 << 20)));
    assert_eq!(reply.code(), "outcome_unknown");
    eventually(|| (home.demo.read_dir().unwrap().count() == 2).then_some(()));
    assert_eq!(home.read("README.md"), "# Demo\n");
}

#[test]
fn a_read_that_is_cut_is_tried_again() {
    let (_, reply, times) = cut_at("head", |_, client| read(client, "README.md"));
    assert_contains!(reply.text(), "# Demo");
    assert_eq!(times, 2);
}

#[test]
fn a_host_that_hangs_in_an_edit_holds_up_no_other_project() {
    let bin = tempfile::tempdir().unwrap();
    let home = with_path(bin.path(), ":/usr/bin:/bin");
    let pause = ": >$HOME/reached; for _ in $(seq 3000); do [ -e $HOME/go ] && break; sleep 0.01; done";
    program(bin.path(), "mv", &format!("{pause}; exec /usr/bin/mv \"$@\""));
    let near = home.repository("near");
    home.ok(&format!("mcp project add near {}", near.display()));
    let (server, client) = home.serve_open();
    let is_stuck = AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            write(&client, "a", "a").text();
            is_stuck.store(false, Ordering::SeqCst);
        });
        eventually(|| bin.path().join("reached").exists().then_some(()));
        let files: Value = json!([{ "filePath": "b", "content": "b" }]);
        home.owner(&server).call("write_files", json!({ "projectId": "near", "files": files })).text();
        assert!(is_stuck.load(Ordering::SeqCst));
        fs::write(bin.path().join("go"), "").unwrap();
    });
}

#[test]
fn calls_queue_for_a_host_that_allows_one_session() {
    let home = Home::behind_sshd("MaxSessions 1");
    let (_server, client) = home.serve_open();
    let large = "line\n".repeat(200_000);
    std::thread::scope(|scope| {
        for name in (0..12).map(|number| format!("f{number}")) {
            let (client, content) = (&client, if name == "f0" { &*large } else { "line\n" });
            scope.spawn(move || {
                write(client, &name, content).text();
                assert_contains!(read(client, &name).text(), "1: line");
            });
        }
    });
}

#[test]
fn a_root_that_was_replaced_is_followed_unless_by_a_link() {
    let home = Home::on(Place::Ssh);
    let (_server, client) = home.serve_open();
    read(&client, "README.md").text();
    let old = home.path.join("old");
    fs::rename(&home.demo, &old).unwrap();
    home.write("README.md", "# Cloned again\n");
    assert_contains!(read(&client, "README.md").text(), "Cloned again");
    fs::remove_dir_all(&home.demo).unwrap();
    symlink(&old, &home.demo).unwrap();
    assert_eq!(read(&client, "README.md").code(), "provider_unavailable");
}

#[test]
fn a_large_folder_is_moved_deleted_and_brought_back_in_few_requests() {
    let bin = tempfile::tempdir().unwrap();
    let home = with_path(bin.path(), ":/usr/bin:/bin");
    (0..450).for_each(|number| home.write(format!("many/{number}"), number.to_string()));
    // One entry by itself is always looked at with `stat`.
    program(bin.path(), "stat", "echo >>$HOME/looks; exec /usr/bin/stat \"$@\"");
    let (_server, client) = home.serve_open();
    client.call("move_file", json!({ "source": "many", "destination": "moved" })).text();
    client.call("delete_files", json!({ "files": ["moved"], "recursive": true })).text();
    assert!(!home.demo.join("moved").exists());
    client.call("checkpoints", json!({ "action": "restore" })).text();
    assert!((0..450).all(|number| home.read(format!("moved/{number}")) == number.to_string()));
    assert!(fs::read(bin.path().join("looks")).unwrap().len() < 30);
}

#[test]
fn a_command_runs_though_an_allowed_folder_is_gone() {
    let home = Home::new();
    let logs = home.path.join("logs");
    fs::create_dir(&logs).unwrap();
    let url = home.sshd().url(&home.demo);
    home.ok(&format!("mcp project add api '{url}&allow={}' --accept-host-key", logs.display()));
    fs::remove_dir(logs).unwrap();
    assert_eq!(home.text("exec --project api -- cat README.md"), "# Demo\n");
}

#[test]
fn a_host_key_found_revoked_ends_the_kept_connection() {
    let home = Home::on(Place::Ssh);
    let (_server, client) = home.serve_open();
    read(&client, "README.md").text();
    let key = fs::read_to_string(home.sshd().folder.join("host_key.pub")).unwrap();
    fs::write(home.path.join(".ssh/known_hosts"), format!("@revoked * {key}")).unwrap();
    assert_eq!(client.call("check_project_health", json!({})).record()["status"], "unavailable");
    assert_contains!(read(&client, "README.md").expect("provider_unavailable"), "revoked");
}
