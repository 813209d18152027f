//! This program run again, to confine one command and see to the end of all that it starts.
//!
//! The helper stays outside the sandbox and inherits its orphans. When its socket to the gateway
//! closes, for a stop or because the gateway died, it kills them all.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::channel::{Means, Order, Report, receive_descriptor};
use super::{seatbelt, system};

pub(super) const FLAG: &str = "--sandbox-helper";

/// The binary calls this first, while it has one thread. `Some` if this process was a helper.
pub fn run_if_asked() -> Option<ExitCode> {
    // What our own parent left open would be a way out of the sandbox, and is no other child's business.
    close_fds::set_fds_cloexec(3, &[]);
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == FLAG)?;
    let run = |role: &str| {
        let gateway = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        if role == "command" { supervise(&gateway) } else { system::hold_network(role, &gateway) }
    };
    Some(match run(&arguments.next()?.to_string_lossy()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("superagent: {error}");
            ExitCode::FAILURE
        }
    })
}

/// How the gateway starts a helper, whose standard input is its end of the socket.
pub(super) fn command(role: &str) -> io::Result<(tokio::process::Command, UnixStream)> {
    // On Linux this still works after the file has been replaced by an upgrade.
    let program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = tokio::process::Command::new(program);
    command.arg0("sandbox").args([FLAG, role]).env_clear().current_dir("/").stdin(std::os::fd::OwnedFd::from(theirs));
    Ok((command, ours))
}

fn supervise(mut gateway: &UnixStream) -> io::Result<()> {
    // Out of the terminal's reach, and without a terminal for the command to type into.
    rustix::process::setsid()?;
    let input = receive_descriptor(gateway)?;
    let mut line = String::new();
    BufReader::new(gateway).read_line(&mut line)?;
    let (order, lifeline) = (serde_json::from_str(&line)?, gateway.try_clone()?);
    let mut report = |report: Report| writeln!(gateway, "{}", serde_json::json!(report));

    let first = match system::adopt_orphans().and_then(|()| start(&order, input.into())) {
        Ok(child) => Pid::from_child(&child),
        Err(error) => return report(Report::Failed(error.to_string())),
    };
    let _ = report(Report::Started);

    // Held while a child is collected or signalled, so that an id is never used once it is free again.
    let leader = Arc::new(Mutex::new(Some(first)));
    let watched = Arc::clone(&leader);
    std::thread::spawn(move || {
        let _ = io::copy(&mut &lifeline, &mut io::sink());
        loop {
            let leader = watched.lock();
            kill_children(*leader);
            drop(leader);
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    while rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).is_ok() {
        let mut leader = leader.lock();
        if cfg!(not(target_os = "linux")) {
            // Orphans go to init here, so the group is all that there is to end them by.
            kill_children(*leader);
        }
        if let Some((_, status)) = rustix::process::wait(WaitOptions::NOHANG)?.filter(|(pid, _)| Some(*pid) == *leader)
        {
            *leader = None;
            let _ = report(Report::Exited(
                status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or_default()),
            ));
        }
    }
    Ok(())
}

fn kill_children(leader: Option<Pid>) {
    if let Some(leader) = leader {
        let _ = rustix::process::kill_process_group(leader, Signal::KILL);
    }
    for child in system::children() {
        let _ = rustix::process::kill_process(child, Signal::KILL);
    }
}

fn start(order: &Order, input: std::process::Stdio) -> io::Result<std::process::Child> {
    let Order { argv, environment, policy, means } = order;
    let spawn = |wrapper: Vec<std::ffi::OsString>| {
        let mut words = wrapper.into_iter().chain(argv.iter().map(Into::into));
        let mut command = Command::new(words.next().ok_or(io::ErrorKind::InvalidInput)?);
        command
            .args(words)
            .env_clear()
            .envs(environment)
            .current_dir(&policy.folder)
            .stdin(input)
            .process_group(0)
            .spawn()
    };
    match means {
        Means::Namespaces { holder, stage } => system::in_namespaces(policy, *holder, stage, spawn),
        Means::Landlock { ports } => system::under_landlock(policy, ports, || spawn(Vec::new())),
        Means::Seatbelt { ports } => spawn(seatbelt::wrapper(policy, ports)),
        Means::Unconfined => spawn(Vec::new()),
    }
}
