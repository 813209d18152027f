//! Checking the covers before a program starts. Bubblewrap mounts by path, and a running command can
//! swap the project's paths under it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use superagent_core::{Code, Result, text};

use super::view::Mount;

/// A line of `/proc/self/mountinfo`.
struct Row<'a> {
    id: &'a [u8],
    parent: &'a [u8],
    device: &'a [u8],
    /// Within its file system.
    source: PathBuf,
    target: PathBuf,
    is_read_only: bool,
}

impl<'a> Row<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let &[id, parent, device, source, target, options] = line.split_str(" ").collect::<Vec<_>>().first_chunk()?;
        let is_read_only = options.starts_with(b"ro");
        Some(Self { id, parent, device, source: unescape(source), target: unescape(target), is_read_only })
    }

    /// Whether it shows what `below` has at that place.
    fn is_in_place(&self, below: &Self) -> bool {
        let inner = self.target.strip_prefix(&below.target);
        self.device == below.device && inner.is_ok_and(|inner| below.source.join(inner) == self.source)
    }
}

fn unescape(field: &[u8]) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\043", "#"), (r"\134", r"\")];
    OsString::from_vec(escapes.iter().fold(field.to_vec(), |field, (code, byte)| field.replace(code, byte))).into()
}

pub(super) fn verify(mountinfo: &[u8], covers: &[(PathBuf, Mount)]) -> Result<()> {
    let rows: Vec<_> = mountinfo.split_str("\n").filter_map(Row::parse).collect();
    let by_id: HashMap<_, _> = rows.iter().map(|row| (row.id, row)).collect();
    // Of several at one place, the last is on top.
    let by_target: HashMap<&Path, _> = rows.iter().map(|row| (&*row.target, row)).collect();
    let holds = |path: &Path, mount: &Mount| {
        let Some(row) = by_target.get(path) else { return false };
        match mount {
            Mount::InPlace { writable } => {
                (*writable || row.is_read_only) && by_id.get(row.parent).is_some_and(|below| row.is_in_place(below))
            }
            Mount::HiddenFolder => row.is_read_only && row.source == Path::new("/"),
            Mount::HiddenFile => row.source.ends_with("null"),
            Mount::From(_) | Mount::Scratch => true,
        }
    };
    match covers.iter().find(|(path, mount)| !holds(path, mount)) {
        None => Ok(()),
        Some((path, _)) => Err(Code::SandboxUnavailable.because(format!(
            "{} changed while the sandbox was being made, so nothing was run. Try again.",
            text::quote(&path.to_string_lossy())
        ))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TABLE: &str = "10 1 8:1 /u/my\\040app /home/u/my\\040app rw - ext4 /dev/a rw\n\
        11 10 8:1 /u/my\\040app/.git /home/u/my\\040app/.git ro,nosuid - ext4 /dev/a rw\n\
        12 10 0:5 /null /home/u/my\\040app/.env ro - devtmpfs udev rw\n";

    fn passes(table: &[u8]) -> bool {
        let covers = [(".git", Mount::InPlace { writable: false }), (".env", Mount::HiddenFile)];
        verify(table, &covers.map(|(name, mount)| (Path::new("/home/u/my app").join(name), mount))).is_ok()
    }

    #[test]
    fn a_cover_that_is_missing_writable_or_from_elsewhere_is_refused() {
        assert!(passes(TABLE.as_bytes()));
        for (right, wrong) in [
            ("app/.env", "app/moved"),
            ("ro,nosuid", "rw"),
            ("/u/my\\040app/.git /", "/u/.ssh /"),
            ("10 8:1", "10 8:2"),
        ] {
            assert!(!passes(TABLE.replace(right, wrong).as_bytes()), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn noise_proves_nothing(table in r"[ \n/\\0-9a-z]{0,200}") {
            prop_assert!(!passes(table.as_bytes()));
        }

        #[test]
        fn names_come_back_as_they_were(name in r"[ \t\n\\0-4a]{1,12}") {
            let escape = |c: char| if " \t\n\\".contains(c) { format!("\\{:03o}", c as u8) } else { c.to_string() };
            prop_assert_eq!(unescape(name.chars().map(escape).collect::<String>().as_bytes()), Path::new(&name));
        }
    }
}
