//! What Linux offers the sandbox.

mod landlock;
mod namespaces;
mod seccomp;

use std::io;

use rustix::process::Pid;

pub(super) use self::landlock::{abi as landlock_abi, confine as under_landlock};
pub(super) use self::namespaces::{confine as in_namespaces, hold_network};

/// The filters for a program in namespaces, as bubblewrap reads them, for this architecture.
pub(crate) fn system_call_filters() -> Vec<Vec<u8>> {
    seccomp::filters(seccomp::Sockets::Private).iter().flatten().map(seccomp::to_bytes).collect()
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub(super) fn children() -> Vec<Pid> {
    let me = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        // `pid (name) state parent …`, where the name may hold anything.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        (stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(2)? == me.as_bytes()).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
