//! `backup` and `restore`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{mode, output};
use crate::assert_contains;
use crate::support::{Client, Home, Postgres, SignIn, column};

fn back_up(home: &Home) -> PathBuf {
    home.ok("backup")["path"].as_str().unwrap().into()
}

fn restore(backup: &Path) -> String {
    format!("restore '{}'", backup.display())
}

fn unpack(home: &Home, backup: &Path, name: &str) -> PathBuf {
    let folder = home.path.join(name);
    fs::create_dir(&folder).unwrap();
    output(home.program("tar").arg("-xzf").arg(backup).current_dir(&folder));
    folder
}

fn number(database: &Path, select: &str) -> i64 {
    rusqlite::Connection::open(database).unwrap().query_row(select, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_backup_under_load_is_private_whole_and_works_in_another_state_folder() {
    let home = Home::new();
    let (server, client) = home.serve_open();
    client.write("a.txt", "first").text();
    for left_out in ["onnx/model.onnx", "search/a.vectors", "delegate/runs/clj_1/home/.codex/auth.json", "logs/a.log"] {
        home.write(home.state.join(left_out), "left out");
    }
    home.write(home.state.join("delegate/profiles.toml"), "# mine\n");
    let done = AtomicBool::new(false);
    let backups = std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..2000).take_while(|_| !done.load(Ordering::Relaxed)).for_each(|n| {
                client.write("busy.txt", &n.to_string()).text();
            })
        });
        let backups = [(); 3].map(|()| back_up(&home));
        done.store(true, Ordering::Relaxed);
        backups
    });
    for (n, backup) in backups.iter().enumerate() {
        let listed = output(home.program("tar").arg("-tzf").arg(backup));
        let expected = "manifest.json\ncontrol.db\ndelegate/profiles.toml\nsecret.key\nworkspace/history.db\n";
        assert_eq!((mode(backup), listed.as_str()), (0o600, expected));
        let history = unpack(&home, backup, &n.to_string()).join("workspace/history.db");
        assert_eq!(number(&history, "SELECT min(finished) FROM checkpoints"), 1);
    }

    let other = Home::new();
    let its_server = other.serve("--mcp-auth static-bearer");
    assert_contains!(other.ok(&restore(&backups[0]))["notices"], "was restarted");
    let moved = its_server.client(server.field("token"));
    assert_contains!(moved.read("a.txt").text(), "first");
    assert_eq!(its_server.client(its_server.field("token")).status(), 401);
    assert_eq!(fs::read(other.state.join("secret.key")).unwrap(), fs::read(home.state.join("secret.key")).unwrap());
    assert!(number(&other.state.join("workspace/history.db"), "SELECT count(*) FROM checkpoints") > 0);
    assert_contains!(other.ok("mcp audit --limit 1000")["audit"], "superagent_write_files");
}

#[test]
fn running_processes_obey_a_restore_from_their_next_call() {
    let home = Home::new();
    let server = home.serve("--refresh-grace 0s --allow-dangerous");
    let (ide, sign_in) = (home.stdio(""), SignIn::new(&server));
    let old_tokens = sign_in.complete(&home);
    let [kept, revoked] = ["kept", "revoked"].map(|name| server.client(&home.token(name, "read", "demo")));
    let brain = |arguments: serde_json::Value| home.json(&format!("mcp call superagent_brain --args '{arguments}'"));
    let note = |path| json!({ "action": "write", "filePath": path, "content": "noted" });
    assert_eq!(brain(note("scratch/before.md")).1["error"], json!(null));
    let backup = back_up(&home);

    assert_eq!(brain(note("scratch/after.md")).0, 0);
    let tokens = sign_in.refresh(&old_tokens);
    let late = server.client(&home.token("late", "read", "demo"));
    home.ok("mcp revoke kept demo");
    home.ok("mcp revoke stdio-demo demo");
    home.ok("mcp connections revoke revoked");
    assert!(kept.read("README.md").code() != "ok" && ide.read("README.md").code() != "ok");
    late.read("README.md").text();
    let revision = || number(&home.state.join("control.db"), "SELECT revision FROM policy");
    let revision_before = revision();

    let restored = home.ok(&restore(&backup));
    assert!(revision() > revision_before, "a process that was idle would take a reused number for its own");
    assert_eq!(restored["revived"].as_array().unwrap().len(), 1);
    for reply in [kept.read("README.md"), revoked.read("README.md"), ide.read("README.md")] {
        reply.text();
    }
    assert_eq!(late.status(), 401);
    server.client(sign_in.refresh(&tokens).access()).read("README.md").text();
    let read = |path| brain(json!({ "action": "read", "filePath": path })).0;
    assert_eq!([read("scratch/before.md"), read("scratch/after.md")], [0, 4]);
    let log = column(&home.ok("mcp audit --limit 200")["audit"], "tool");
    for tool in ["restore", "superagent_owner_revoke_connection"] {
        assert_eq!(log.iter().filter(|it| *it == tool).count(), 1, "{tool}");
    }

    home.ok(&restore(restored["previous"].as_str().unwrap().as_ref()));
    assert_eq!((late.status(), revoked.status()), (200, 401));
}

#[test]
fn a_damaged_or_newer_backup_changes_nothing() {
    let home = Home::new();
    home.ok("mcp project add demo .");
    let backup = back_up(&home);
    home.token("since", "read", "demo");
    let (whole, store) = (fs::read(&backup).unwrap(), fs::read(home.state.join("control.db")).unwrap());
    let refused = |bytes: &[u8], code: &str| {
        home.write(home.path.join("bad"), bytes);
        assert_eq!(home.json("restore ~/bad").1["code"], code);
        assert!(fs::read(home.state.join("control.db")).unwrap() == store);
        assert_eq!(home.state.join("backups").read_dir().unwrap().count(), 1);
    };
    refused(b"", "backup_damaged");
    refused(b"no archive", "backup_damaged");
    for place in [whole.len() / 2, whole.len() - 6] {
        refused(&whole[..place], "backup_damaged");
        refused(&[&whole[..place], &[!whole[place]], &whole[place + 1..]].concat(), "backup_damaged");
    }

    let repacked = |name: &str, more: &[&str], change: &dyn Fn(&Path)| {
        let folder = unpack(&home, &backup, name);
        change(&folder);
        let mut tar = home.program("tar");
        tar.args(["-czf", "-", "manifest.json", "control.db"]).args(more).current_dir(folder).output().unwrap().stdout
    };
    let newer_release = |folder: &Path| {
        let manifest = folder.join("manifest.json");
        home.write(&manifest, home.read(&manifest).replace(env!("CARGO_PKG_VERSION"), "99.0.0"));
    };
    let newer_store = |folder: &Path| {
        rusqlite::Connection::open(folder.join("control.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    };
    refused(&repacked("release", &[], &newer_release), "backup_too_new");
    refused(&repacked("store", &[], &newer_store), "backup_too_new");
    refused(&repacked("stray", &["stray"], &|folder| home.write(folder.join("stray"), "")), "backup_damaged");
    assert_eq!(home.json("restore missing").0, 4);
    home.ok(&format!("{} --dry-run", restore(&backup)));
    assert_eq!(column(&home.ok("mcp connections list")["connections"], "name"), ["since"]);
}

#[test]
fn a_damaged_store_is_set_aside_and_no_backup_lands_where_a_client_reads() {
    let home = Home::new();
    home.ok("mcp project add demo .");
    assert_contains!(home.json("backup saved.tar.gz").1["error"], "in the project demo");
    home.ok("backup ~/saved.tar.gz");
    assert_eq!(home.json("backup ~/saved.tar.gz").1["code"], "already_exists");

    let server = home.serve("");
    fs::remove_file(home.state.join("control.db")).unwrap();
    assert_contains!(home.json("restore ~/saved.tar.gz").1["error"], "superagent stop");
    home.ok("stop");
    drop(server);
    for journal in ["control.db-wal", "control.db-shm"] {
        let _ = fs::remove_file(home.state.join(journal));
    }

    home.write(home.state.join("control.db"), "no database, and long enough to be read as one".repeat(50));
    assert_eq!([&home.json("status").1["code"], &home.json("backup").1["code"]], ["store_damaged"; 2]);
    let restored = home.ok("restore ~/saved.tar.gz");
    assert_contains!(home.read(restored["setAside"][0].as_str().unwrap()), "no database");
    assert_eq!(column(&home.ok("mcp project list")["projects"], "id"), ["demo"]);
}

#[test]
fn a_store_in_postgres_is_left_to_pg_dump_and_opens_with_the_restored_key() {
    let (postgres, home, other) = (Postgres::start(), Home::new(), Home::new());
    let url = postgres.database();
    home.ok("status");
    home.ok(&format!("--store {url} mcp project add demo ."));
    let saved = home.ok("backup");
    assert_eq!(saved["files"], json!(["secret.key"]), "the unused control.db is no part of it");
    assert_contains!(saved["notices"], "pg_dump");

    assert_contains!(other.ok(&restore(saved["path"].as_str().unwrap().as_ref()))["notices"], "pg_dump");
    assert_eq!(column(&other.ok(&format!("--store {url} mcp project list"))["projects"], "id"), ["demo"]);
}
