//! What stands in `linux`'s place on other systems, which have none of it.

use std::io::{self, ErrorKind::Unsupported};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;

use super::policy::Policy;

pub(crate) fn system_call_filters() -> Vec<Vec<u8>> {
    Vec::new()
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub(super) fn children() -> Vec<rustix::process::Pid> {
    Vec::new()
}

pub(super) fn landlock_abi() -> u8 {
    0
}

pub(super) fn hold_network(_: &str, _: &UnixStream) -> io::Result<()> {
    Err(Unsupported.into())
}

pub(super) fn in_namespaces(_: &Policy, _: u32, _: &Path, _: impl Sized) -> io::Result<Child> {
    Err(Unsupported.into())
}

pub(super) fn under_landlock(_: &Policy, _: &[u16], _: impl Sized) -> io::Result<Child> {
    Err(Unsupported.into())
}
