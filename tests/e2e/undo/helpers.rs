//! What the undo tests share.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Client, Home, Reply};

/// Every entry but `.git`, with its type, mode and content.
pub fn state(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| !it.ends_with(".git")) {
            let metadata = path.symlink_metadata().unwrap();
            let content = if metadata.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else if metadata.is_dir() {
                pending.push(path.clone());
                String::new()
            } else {
                fs::read(&path).unwrap().escape_ascii().to_string()
            };
            found.insert(path.strip_prefix(root).unwrap().to_owned(), format!("{:o} {content}", metadata.mode()));
        }
    }
    found
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

pub fn chmod(home: &Home, path: &str, mode: u32) {
    fs::set_permissions(home.demo.join(path), fs::Permissions::from_mode(mode)).unwrap();
}

pub fn move_file(client: &impl Client, source: &str, destination: &str, overwrite: bool) -> Reply {
    client.call("move_file", json!({ "source": source, "destination": destination, "overwrite": overwrite }))
}

pub fn delete(client: &impl Client, path: &str) -> Reply {
    client.call("delete_files", json!({ "files": [path], "recursive": true }))
}

pub fn checkpoints(client: &impl Client) -> Value {
    client.call("checkpoints", json!({})).record()["checkpoints"].clone()
}

pub fn restore(client: &impl Client, id: &Value) -> Reply {
    client.call("checkpoints", json!({ "action": "restore", "id": id }))
}

pub fn history_file(home: &Home) -> PathBuf {
    let host = home.state.join("workspace/hosts").read_dir().ok().and_then(|mut hosts| hosts.next());
    host.map_or(home.state.join("workspace"), |host| host.unwrap().path()).join("history.db")
}

pub fn history(home: &Home) -> rusqlite::Connection {
    rusqlite::Connection::open(history_file(home)).unwrap()
}

pub fn is_stored(home: &Home, text: &str) -> bool {
    let sql = "SELECT count(*) > 0 FROM blobs WHERE instr(content, CAST(?1 AS BLOB))";
    history(home).query_row(sql, [text], |row| row.get(0)).unwrap()
}

pub fn fill_src(home: &Home) {
    home.write("src/run.sh", "#!/bin/sh\r\n");
    chmod(home, "src/run.sh", 0o750);
    home.write("src/deep/data.bin", b"\0\xff\xfe");
    if cfg!(target_os = "linux") {
        home.write(std::ffi::OsStr::from_bytes(b"src/caf\xe9"), "latin");
    }
    fs::create_dir(home.demo.join("src/empty")).unwrap();
    chmod(home, "src/empty", 0o700);
    symlink("../README.md", home.demo.join("src/link")).unwrap();
    symlink("/nowhere", home.demo.join("src/dangling")).unwrap();
}

pub fn patch(sections: &str) -> Value {
    json!({ "patchContent": format!("*** Begin Patch\n{sections}*** End Patch\n") })
}
