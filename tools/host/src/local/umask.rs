//! The mode of a new file has to be journaled before the file exists.

use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

/// The permission bits that this process's umask lets through. Asking for the umask would set it for
/// every thread, so a folder is made and looked at.
pub(super) fn allowed() -> u32 {
    static ALLOWED: LazyLock<u32> = LazyLock::new(|| {
        let probe = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o777)).tempdir();
        probe.and_then(|probe| probe.path().metadata()).map_or(0o755, |made| made.permissions().mode() & 0o777)
    });
    *ALLOWED
}
