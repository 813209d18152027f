//! A full disk refuses a write and keeps what was there. The disk is a tmpfs that only the server's
//! own mount namespace has.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{OPEN, serve_after};
use crate::assert_contains;
use crate::support::{Client, Home, Lines, Server, column};

/// The server, and `folder` as it sees it.
fn serve_on_small_disk(home: &Home, folder: &Path) -> (Server, PathBuf) {
    fs::create_dir_all(folder).unwrap();
    let quoted = shlex::try_quote(folder.to_str().unwrap()).unwrap();
    let mount = format!("mount -t tmpfs -o size=8m,mode=700 tmpfs {quoted}; cd \"$PWD\"");
    let server = serve_after(home, &["unshare", "--map-root-user", "--mount"], &mount, OPEN);
    let seen = format!("/proc/{}/root{}", server.process.id(), folder.display());
    (server, seen.into())
}

fn fill(disk: &Path, but_for_bytes: u64) {
    let mut filler = fs::File::create(disk.join("filler")).unwrap();
    let error = (0..4096).find_map(|_| filler.write_all(&[1; 4096]).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    filler.set_len(filler.metadata().unwrap().len() - but_for_bytes).unwrap();
}

#[test]
fn a_full_project_disk_keeps_the_old_files() {
    let home = Home::new();
    let (server, disk) = serve_on_small_disk(&home, &home.demo);
    let client = server.client(server.field("token"));
    for name in ["plain", "linked", "small"] {
        client.write(name, "old\n").text();
    }
    fs::hard_link(disk.join("linked"), disk.join("twin")).unwrap();
    let large = "new\n".repeat(50_000);
    let file = |path, content| json!({ "filePath": path, "content": content });

    // With some room, a write fails half way, and the first of two files succeeds.
    for room in [0, 16 << 10] {
        fill(&disk, room);
        for refused in [
            client.write("plain", &large),
            client.write("linked", &large),
            client.write("folder/new", &large),
            client.replace("plain", "old", &large),
            client.call("write_files", json!({ "files": [file("small", "new\n"), file("plain", &large)] })),
        ] {
            assert_contains!(refused.expect("io_error"), "No space left on device");
            assert_contains!(refused.any_text(), "Nothing was written");
        }
        for name in ["plain", "linked", "twin", "small"] {
            assert_eq!(fs::read_to_string(disk.join(name)).unwrap(), "old\n", "{name}");
        }
        assert_eq!(disk.read_dir().unwrap().count(), 5, "something was left behind");
    }
    fs::remove_file(disk.join("filler")).unwrap();
    client.write("linked", &large).text();
    assert!(fs::read_to_string(disk.join("twin")).unwrap() == large);
}

#[test]
fn a_full_state_disk_refuses_changes_and_goes_on_reading() {
    let home = Home::new();
    let (server, disk) = serve_on_small_disk(&home, &home.state);
    let client = server.client(server.field("token"));
    let socket = UnixStream::connect(disk.join(format!("run/{}.sock", server.port()))).unwrap();
    let owner = Lines::over(socket.try_clone().unwrap(), socket).initialized();
    let create = || owner.call("owner_create_token", json!({ "name": "bot", "scope": "read" }));
    client.write("a.txt", "old").text();

    // There is room for the audit log's entry, but not for the undo history's.
    fill(&disk, 100 << 10);
    assert_contains!(client.write("a.txt", &"new\n".repeat(500_000)).expect("io_error"), "disk is full");
    fill(&disk, 0);
    for refused in [client.write("a.txt", "new"), client.exec("echo new >a.txt"), create()] {
        assert_contains!(refused.expect("io_error"), "disk is full");
    }
    assert_eq!(home.read("a.txt"), "old");
    assert_contains!(client.read("a.txt").text(), "old");

    fs::remove_file(disk.join("filler")).unwrap();
    client.write("a.txt", "new").text();
    create().text();
    let listed = owner.call("owner_list_connections", json!({})).record();
    assert_eq!(column(&listed["connections"], "name").iter().filter(|name| *name == "bot").count(), 1);
}
