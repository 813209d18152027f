//! Transfers that end in the middle of a file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Hosts;
use crate::assert_contains;
use crate::support::{Client, eventually};

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Starts to replace `out/file` with a sparse file too large to finish, and waits until some has arrived.
fn under_way(hosts: &Hosts, route: (&str, &str)) -> (Value, PathBuf) {
    let (source, target) = hosts.fresh(route);
    File::create(source.join("file")).unwrap().set_len(64 << 30).unwrap();
    hosts.home.write(target.join("file"), "old");
    let started = hosts.transfer(route, json!({ "waitMs": 0 })).record();
    assert_eq!((&started["state"], &started["totalBytes"]), (&json!("running"), &json!(64_u64 << 30)));
    let has_grown = |name: &String| target.join(name).metadata().is_ok_and(|it| it.len() > 100);
    eventually(|| names(&target).into_iter().find(has_grown));
    (started["transferId"].clone(), target)
}

#[track_caller]
fn assert_only_the_old_file_is_left(target: &Path) {
    eventually(|| (names(target) == ["file"]).then_some(()));
    assert_eq!(fs::read_to_string(target.join("file")).unwrap(), "old");
}

#[test]
fn killing_sshd_leaves_the_old_file_whole_in_either_direction() {
    for route in [("demo", "far"), ("far", "demo")] {
        let hosts = Hosts::new();
        let (id, target) = under_way(&hosts, route);
        hosts.home.sshd().kill();
        let failure = hosts.client.call("transfer", json!({ "transferId": id })).expect("provider_unavailable");
        assert_contains!(failure, "0 of 1 changes are made");
        assert_only_the_old_file_is_left(&target);

        hosts.home.sshd().restart();
        hosts.home.write(hosts.at(route.0, "in/file"), "new");
        hosts.transfer(route, json!({})).text();
        assert_eq!(hosts.home.read(target.join("file")), "new");
    }
}

#[test]
fn a_running_transfer_is_its_connections_own_to_follow_and_cancel() {
    let hosts = Hosts::new();
    let stranger = hosts.server.client(&hosts.home.token("stranger", "write", "demo"));
    for route in [("demo", "far"), ("far", "demo")] {
        let (id, target) = under_way(&hosts, route);
        let again = hosts.transfer(route, json!({ "waitMs": 0 })).record();
        assert_eq!(again["transferId"], id);
        assert!(again["bytes"].as_u64() > Some(0));
        stranger.call("transfer", json!({ "transferId": id, "cancel": true })).expect("not_found");
        hosts.client.call("transfer", json!({ "transferId": id, "cancel": true })).expect("cancelled");
        assert_only_the_old_file_is_left(&target);
    }
}

#[test]
fn a_transfer_ends_with_the_grant_on_either_end() {
    let hosts = Hosts::new();
    for project in ["demo", "far"] {
        let (id, target) = under_way(&hosts, ("demo", "far"));
        hosts.home.ok(&format!("mcp revoke bot {project}"));
        assert_only_the_old_file_is_left(&target);
        hosts.client.call("transfer", json!({ "transferId": id })).expect("not_found");
        hosts.home.ok(&format!("mcp grant bot {project} --capabilities read,write"));
        assert_contains!(hosts.client.call("transfer", json!({ "transferId": id })).expect("cancelled"), "The owner");
    }
}
