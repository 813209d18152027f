//! Keeping an installation running: restarts, the service, backups and the packages.

mod backup;
#[cfg(target_os = "linux")]
mod packages;
mod restart;
mod service;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Home;

fn built_binary(home: &Home) -> PathBuf {
    home.command("").get_program().into()
}

fn write_script(home: &Home, path: &Path, body: &str) {
    home.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

/// What a program that has to succeed prints.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?}: {printed}{errors}");
    printed
}
