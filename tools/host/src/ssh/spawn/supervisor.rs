//! The shell script that runs a program, reports on it, and ends its tree when the channel is gone.
//!
//! A confined program is three bubblewraps deep: the shared loopback, the walls, and the covers. The
//! covers are made from inside the walls, so a path that is swapped meanwhile can't lead out to the host.
//!
//! Its marks on standard output are `net PID ID`, `ready` and `exit CODE`.

use std::path::PathBuf;

use super::loopback::{self, Member};
use super::view::{Mount, View};
use super::{Request, SYSTEM_PATH};
use crate::ssh::{MARK_FUNCTION, Script};

pub(super) enum Net {
    Hosts,
    Own,
    /// That of the first of these that still lives, or a new one.
    Shared(Vec<Member>),
}

/// A write fails once the connection or the gateway has died.
const HEARTBEAT: &str = "{ trap '' PIPE; while m alive >&2; do sleep 1; done; kill -s KILL 0; } </dev/null";

/// With no PID namespace, what left the process group is known by its environment. This outlives the
/// group, and holds the channel open until they are gone.
const SWEEP: &str = r#"read -r _
for _ in 1 2 3 4 5 6 7 8; do
  left=$(grep -las "SUPERAGENT_COMMAND=$0" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$left" ] || break
  kill -s KILL $left 2>/dev/null
done"#;

/// Signal 0 to -1 asks whether the PID namespace has any other process.
const ATTEND_CONFINED: &str = r#"
exec 2>/dev/null; (exec "$@" 2>&4 4>&- 5<&- 8<&-); m exit $?; exec </dev/null
while kill -0 -1; do sleep 0.1 || sleep 1; done"#;

/// Descendants inherit descriptor 9, so `cat` ends with the last of them.
const ATTEND_UNCONFINED: &str = r#"
exec 2>/dev/null 5>&1; { (exec "$@" 9>&1 >&5 2>&4 4>&- 5>&-); m exit $? >&5; } | cat"#;

/// `start` defines `m`. The program's command line is built in `"$@"`, from the inside out.
pub(super) fn script(start: Script, request: &Request, view: &View, net: &Net) -> Script {
    let script = if request.is_confined() {
        confined(gate(start.text(HEARTBEAT).text(" >/dev/null &\n"), request, view), request, view, net)
    } else {
        let script = start.text("tag=$$-$(date +%s)\n").text(HEARTBEAT).text(" | { trap '' PIPE; setsid sh -c");
        let script = script.word(SWEEP).text(" \"$tag\" || cat; } 2>/dev/null &\n");
        gate(script, request, view).text("exec 4>&2").text(ATTEND_UNCONFINED)
    };
    script.text("\nkill -s KILL 0\n")
}

/// The last step before the program: it says what is mounted, and waits for a line.
fn gate(script: Script, request: &Request, view: &View) -> Script {
    let (launch, is_confined) = (&request.launch, request.is_confined());
    let table = if is_confined { format!("PATH={SYSTEM_PATH} cat /proc/self/mountinfo") } else { String::new() };
    let merge = if launch.merges_output { "2>&1" } else { "" };
    let gate = format!(
        "{MARK_FUNCTION}\ncd -P \"$1\" || exit; shift\n{table}\nm ready; unset M OLDPWD; read -r _ && exec \"$@\" {merge}"
    );
    // The marker travels in the environment, since a command can print the arguments of any process.
    let script = script.text("set -- /bin/sh -c").word(gate).word("sh").word(&request.folder).words(&launch.argv);
    let script = script.text("\nset -- /bin/sh -c").word(r#"exec env -i "M=$M" "$@""#).word("sh");
    let script = script.words(view.environment.iter().map(|(name, value)| format!("{name}={value}")));
    script.text(if is_confined { " \"$@\"\n" } else { " \"SUPERAGENT_COMMAND=$tag\" \"$@\"\n" })
}

fn confined(mut script: Script, request: &Request, view: &View, net: &Net) -> Script {
    let filters = || request.setup.filters.iter().zip(6..=7);
    script = script.text("set -- bwrap --unshare-user --new-session --cap-drop ALL --dev-bind / /");
    for (_, descriptor) in filters() {
        script = script.text(&format!(" --add-seccomp-fd {descriptor}"));
    }
    script = mounts(script, &view.covers).text(" --chdir / -- \"$@\"\n");

    script = script.text("set -- bwrap --unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try");
    script = script.text(if matches!(net, Net::Own) { " --unshare-net" } else { "" });
    script = mounts(script.text(" --die-with-parent --proc /proc --dev /dev"), &view.walls);
    script = script.text(" --remount-ro / --chdir / -- /bin/sh -c");
    script = script.word(format!("{MARK_FUNCTION}\nexec 4>&2{ATTEND_CONFINED}")).text(" sh \"$@\"\n");

    if let Net::Shared(members) = net {
        let holder = format!("{MARK_FUNCTION}\nm net $$ \"$(readlink /proc/self/ns/net)\"; \"$@\"; exit");
        script = script.text("set -- /bin/sh -c").word(holder).text(" sh \"$@\"\n");
        script = loopback::finder(script, members).text(&format!(
            "if found; then set -- {} \"$@\"\n\
             else set -- bwrap --unshare-user --unshare-net --dev-bind / / -- \"$@\"; fi\n",
            loopback::ENTER
        ));
    }
    script = script.text("exec 3<&0\n");
    for (filter, descriptor) in filters() {
        script = script.printing(filter).text(&format!(" | {{ exec {descriptor}<&0; "));
    }
    script = script.text("env -i \"M=$M\" \"PATH=$PATH\" \"$@\" <&3 3<&-");
    script.text(&"; }".repeat(filters().count()))
}

fn mounts(script: Script, mounts: &[(PathBuf, Mount)]) -> Script {
    let script = mounts.iter().fold(script, |script, (path, mount)| match mount {
        Mount::InPlace { writable: true } => script.text(" --bind").word(path).word(path),
        Mount::InPlace { writable: false } => script.text(" --ro-bind").word(path).word(path),
        Mount::From(source) => script.text(" --bind").word(source).word(path),
        Mount::Scratch | Mount::HiddenFolder => script.text(" --tmpfs").word(path),
        // Devices are off in such a mount, so opening it fails where an empty file would mislead.
        Mount::HiddenFile => script.text(" --ro-bind /dev/null").word(path),
    });
    // Last, since there may be a mount point to make in one.
    let hidden = mounts.iter().filter(|(_, mount)| *mount == Mount::HiddenFolder);
    hidden.fold(script, |script, (path, _)| script.text(" --remount-ro").word(path))
}
