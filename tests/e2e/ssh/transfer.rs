//! Transfers between a local project, `demo`, and two on a real sshd, `far` and `other`.

mod cuts;
mod verbs;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::assert_contains;
use crate::support::{Client, Home, Http, Reply, Server, column};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAAB\n";
const ROUTES: [(&str, &str); 5] =
    [("demo", "far"), ("far", "demo"), ("far", "other"), ("far", "far"), ("demo", "demo")];

struct Hosts {
    client: Http,
    server: Server,
    home: Home,
}

impl Hosts {
    fn new() -> Self {
        let home = Home::new();
        let server = home.serve("--allow-dangerous --rate-limit 0");
        let client = server.client(&home.token("bot", "write", "demo --capabilities read,write"));
        for id in ["far", "other"] {
            let root = home.path.join("code").join(id);
            fs::create_dir_all(&root).unwrap();
            home.add_ssh_project(id, &root);
            home.ok(&format!("mcp grant bot {id} --capabilities read,write"));
        }
        Self { client, server, home }
    }

    fn at(&self, project: &str, path: &str) -> PathBuf {
        self.home.path.join("code").join(project).join(path)
    }

    /// Empty folders `in` and `out` at the two ends of `route`.
    fn fresh(&self, (from, to): (&str, &str)) -> (PathBuf, PathBuf) {
        let ends = (self.at(from, "in"), self.at(to, "out"));
        for end in [&ends.0, &ends.1] {
            let _ = fs::remove_dir_all(end);
            fs::create_dir(end).unwrap();
        }
        ends
    }

    /// From `in` to `out`, unless `more` says otherwise.
    fn transfer(&self, (from, to): (&str, &str), more: Value) -> Reply {
        let mut arguments = json!({ "fromProjectId": from, "from": "in", "toProjectId": to, "to": "out" });
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.client.call("transfer", arguments)
    }
}

/// Every entry under `top`, with a file's mode and checksum or a link's target.
fn tree(top: &Path) -> BTreeMap<PathBuf, String> {
    use std::hash::{DefaultHasher, Hasher};
    let (mut found, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let about = if metadata.is_symlink() {
                format!("-> {:?}", path.read_link().unwrap())
            } else if metadata.is_dir() {
                pending.push(path.clone());
                "folder".to_owned()
            } else {
                let mut hasher = DefaultHasher::new();
                hasher.write(&fs::read(&path).unwrap());
                format!("{:o} {:x}", metadata.mode(), hasher.finish())
            };
            found.insert(path.strip_prefix(top).unwrap().to_owned(), about);
        }
    }
    found
}

fn counts(record: &Value) -> [u64; 4] {
    ["created", "changed", "deleted", "unchanged"].map(|key| record[key].as_u64().unwrap())
}

fn noise(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 257) as u8).collect()
}

#[test]
fn a_tree_arrives_as_it_is_in_every_direction_and_only_changes_follow() {
    let hosts = Hosts::new();
    for route in ROUTES {
        let (source, target) = hosts.fresh(route);
        for name in ["a b", "it's \"x\"", "new\nline/-rf", "-n", "$(touch x)*\\é", "end\n", "deep/er/file"] {
            hosts.home.write(source.join(name), name);
        }
        hosts.home.write(source.join("empty"), "");
        hosts.home.write(source.join("small.bin"), noise(70_000));
        hosts.home.write(source.join("new\nline/large's"), noise(3 << 20));
        fs::create_dir(source.join("bare")).unwrap();
        fs::set_permissions(source.join("-n"), Permissions::from_mode(0o751)).unwrap();
        symlink("-n", source.join("link")).unwrap();
        symlink("../nowhere\n", source.join("dangling")).unwrap();

        let planned = hosts.transfer(route, json!({ "dryRun": true })).record();
        assert_eq!((counts(&planned), tree(&target).len()), ([16, 0, 0, 0], 0), "{route:?}");
        let first = hosts.transfer(route, json!({})).record();
        assert_eq!((&first["state"], &first["bytes"]), (&json!("done"), &planned["totalBytes"]));
        assert_eq!(tree(&target), tree(&source), "{route:?}");

        let inode = || target.join("new\nline/large's").metadata().unwrap().ino();
        let before = inode();
        hosts.home.write(source.join("a b"), "A B");
        fs::set_permissions(source.join("small.bin"), Permissions::from_mode(0o600)).unwrap();
        let second = hosts.transfer(route, json!({})).record();
        assert_eq!((counts(&second), &second["bytes"], inode()), ([0, 2, 0, 10], &json!(3), before), "{route:?}");
        assert_eq!(tree(&target), tree(&source), "{route:?}");
    }
}

#[test]
fn more_files_than_one_batch_holds_go_there_and_back() {
    let hosts = Hosts::new();
    let (source, _) = hosts.fresh(("demo", "far"));
    (0..520).for_each(|number| hosts.home.write(source.join(format!("{}/{number}", number % 7)), number.to_string()));
    for (route, more) in [(("demo", "far"), json!({})), (("far", "demo"), json!({ "from": "out", "to": "a/b/back" }))] {
        let mut state = hosts.transfer(route, more).record();
        while state["state"] == "running" {
            state = hosts.client.call("transfer", json!({ "transferId": state["transferId"] })).record();
        }
    }
    assert_eq!(tree(&hosts.at("demo", "a/b/back")), tree(&source));
}

#[test]
fn deleting_is_opt_in_spares_what_is_left_out_and_can_be_undone() {
    let hosts = Hosts::new();
    for route in &ROUTES[..2] {
        let (source, target) = hosts.fresh(*route);
        for name in ["both", "was-folder", "was-file/x", "new.log", ".git/config"] {
            hosts.home.write(source.join(name), "new");
        }
        for name in ["both", "was-folder/x", "was-file", "extra/x", "logs/old.log", "vendor/.git/HEAD"] {
            hosts.home.write(target.join(name), "old!");
        }
        hosts.home.write(target.join("extra/large"), noise(2 << 20));
        let before = tree(&target);

        let cautious = hosts.transfer(*route, json!({ "exclude": "*.log", "dryRun": true })).record();
        assert_eq!(counts(&cautious), [0, 1, 0, 0]);
        assert_eq!(column(&cautious["skipped"], "path"), ["out/was-file", "out/was-folder"]);

        let done = hosts.transfer(*route, json!({ "exclude": "*.log", "delete": true })).record();
        let left: Vec<_> = tree(&target).into_iter().filter(|(_, it)| it != "folder").map(|(path, _)| path).collect();
        assert_eq!(left, ["both", "logs/old.log", "vendor/.git/HEAD", "was-file/x", "was-folder"].map(PathBuf::from));

        let checkpoint = |action| json!({ "action": action, "id": done["checkpointId"], "projectId": route.1 });
        assert_contains!(hosts.client.call("checkpoints", checkpoint("diff")).text(), "+new");
        hosts.client.call("checkpoints", checkpoint("restore")).text();
        assert_eq!(tree(&target), before, "{route:?}");
    }
}

#[test]
fn no_link_leads_out_at_either_end() {
    let hosts = Hosts::new();
    let outside = hosts.home.path.join("outside");
    hosts.home.write(outside.join("file"), "outside");
    let untouched = tree(&outside);
    for route in &ROUTES[..3] {
        let (source, target) = hosts.fresh(*route);
        hosts.home.write(source.join("file"), "inside");
        hosts.home.write(source.join("folder/file"), "inside");
        symlink(&outside, source.join("away")).unwrap();
        symlink(outside.join("file"), target.join("file")).unwrap();
        symlink(&outside, target.join("folder")).unwrap();

        hosts.transfer(*route, json!({ "from": "in/away/file" })).expect("outside_project");
        hosts.transfer(*route, json!({ "to": "out/folder/new" })).expect("outside_project");
        assert_eq!(column(&hosts.transfer(*route, json!({})).record()["skipped"], "path"), ["out/file", "out/folder"]);
        hosts.transfer(*route, json!({ "from": "in/file" })).expect("outside_project");
        hosts.transfer(*route, json!({ "from": "in/away" })).expect("outside_project");
        hosts.transfer(*route, json!({ "delete": true })).text();
        assert_eq!((tree(&target), tree(&outside)), (tree(&source), untouched.clone()), "{route:?}");
    }
}

#[test]
fn secret_and_blocked_files_are_never_copied_overwritten_or_deleted() {
    let hosts = Hosts::new();
    for route in &ROUTES[..2] {
        let (source, target) = hosts.fresh(*route);
        for (name, content) in [(".env", "A=1"), ("deploy", KEY), ("notes", "new"), ("hidden/x", "x"), ("plain", "x")] {
            hosts.home.write(source.join(name), content);
        }
        for (name, content) in [("notes", KEY), ("keys/spare", KEY), ("tls.pem", "x"), ("private/x", "x")] {
            hosts.home.write(target.join(name), content);
        }
        for blocked in [source.join("hidden"), target.join("private")] {
            hosts.home.ok(&format!("security block add {}", blocked.display()));
        }
        let mut expected = tree(&target);
        expected.extend(tree(&source).remove_entry(Path::new("plain")));

        let done = hosts.transfer(*route, json!({ "delete": true })).record();
        assert_eq!(tree(&target), expected, "{route:?}");
        let mut skipped = column(&done["skipped"], "path");
        skipped.sort();
        assert_eq!(skipped, ["", "", "out/.env", "out/deploy", "out/keys/spare", "out/notes", "out/tls.pem"]);
        for (from, to) in [("in/.env", "out/x"), ("in/deploy", "out/x"), ("in/plain", "out/notes"), ("in", ".git/x")] {
            hosts.transfer(*route, json!({ "from": from, "to": to })).expect("protected_path");
        }
    }
}

#[test]
fn an_ask_path_waits_for_the_owner_who_sees_its_content() {
    let (hosts, route) = (Hosts::new(), ("demo", "far"));
    let (source, target) = hosts.fresh(route);
    hosts.home.write(source.join("a"), "a");
    hosts.home.write(source.join(".envrc"), "use flake\n");
    let held = hosts.transfer(route, json!({}));
    held.expect("approval_required");
    assert!(tree(&target).is_empty());
    assert_contains!(hosts.home.ok("mcp approvals"), "+use flake");

    let answer = json!({ "id": held.meta("approvalId"), "approve": true });
    hosts.home.owner(&hosts.server).call("owner_answer_approval", answer).text();
    hosts.transfer(route, json!({})).text();
    assert_eq!(tree(&target), tree(&source));
    assert_eq!(counts(&hosts.transfer(route, json!({})).record()), [0, 0, 0, 2]);
}

#[test]
fn each_end_needs_its_own_grant_and_a_sound_path() {
    let (hosts, route) = (Hosts::new(), ("demo", "far"));
    let (source, target) = hosts.fresh(route);
    hosts.home.write(source.join("a"), "a");
    hosts.transfer(route, json!({ "from": "absent" })).expect("not_found");
    hosts.transfer(route, json!({ "to": "../other" })).expect("outside_project");
    hosts.transfer(route, json!({ "exclude": "[" })).expect("invalid_arguments");
    hosts.transfer(("demo", "demo"), json!({ "to": "in/copy" })).expect("invalid_arguments");
    hosts.transfer(route, json!({ "from": source, "fromLocal": true })).expect("owner_only");
    hosts.transfer(route, json!({ "to": target, "toLocal": true })).expect("owner_only");

    hosts.home.ok("mcp grant bot far --capabilities read");
    hosts.transfer(route, json!({})).expect("capability_denied");
    hosts.home.ok("mcp revoke bot far");
    hosts.transfer(route, json!({})).expect("grant_missing");
    hosts.transfer(("far", "demo"), json!({ "from": "out" })).expect("grant_missing");
    assert!(tree(&target).is_empty());
}

#[test]
fn named_links_are_followed_and_write_alone_tells_nothing() {
    let hosts = Hosts::new();
    for route in &ROUTES[..2] {
        let (source, target) = hosts.fresh(*route);
        hosts.home.write(source.join("v1/a"), "new");
        hosts.home.write(target.join("real"), "old");
        symlink("v1", source.join("current")).unwrap();
        symlink("real", target.join("link")).unwrap();
        hosts.transfer(*route, json!({ "from": "in/v1/a", "to": "out/link" })).text();
        assert_eq!(hosts.home.read(target.join("real")), "new");
        hosts.transfer(*route, json!({ "from": "in/current", "to": "out/copy" })).text();
        assert_eq!(tree(&target.join("copy")), tree(&source.join("v1")));
    }
    hosts.home.ok("mcp grant bot demo --capabilities write");
    for flag in ["delete", "dryRun"] {
        hosts.transfer(ROUTES[1], json!({ flag: true })).expect("capability_denied");
    }
    assert_eq!(counts(&hosts.transfer(ROUTES[1], json!({ "from": "in/v1", "to": "out/copy" })).record()), [0, 1, 0, 0]);
}
