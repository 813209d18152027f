//! Reading what the `scan` function prints.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::bulk::Shape;

/// `None` unless every entry is well formed and lies under `top`: the names become paths on another host.
pub(super) fn parse(printed: &[u8], top: &Path) -> Option<BTreeMap<PathBuf, Shape>> {
    let path = |bytes| Path::new(OsStr::from_bytes(bytes));
    let number = |bytes, radix| u64::from_str_radix(str::from_utf8(bytes).ok()?, radix).ok();
    let mut fields = printed.strip_suffix(b"\0")?.split(|byte| *byte == 0);
    let mut found = BTreeMap::new();
    while let Some(entry) = fields.next() {
        let mut words = entry.splitn(4, |byte| *byte == b' ');
        let (kind, mode, size) = (words.next()?, number(words.next()?, 8)?, number(words.next()?, 10)?);
        let (name, target) = (path(words.next()?).strip_prefix(top).ok()?, fields.next()?);
        if !name.components().all(|part| matches!(part, Component::Normal(_))) || i64::try_from(size).is_err() {
            return None;
        }
        let mode = (mode & 0o7777) as u32;
        let shape = match kind {
            b"d" => Shape::Folder { mode },
            b"f" => Shape::File { size, mode },
            b"l" => Shape::Link(path(target).to_owned()),
            _ => Shape::Opaque,
        };
        found.insert(name.components().collect(), shape);
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_comes_back_as_it_is(name in "[-a \n'\\\\é]{1,9}", size in 0..1_u64 << 40) {
            let printed = format!("d 755 0 ./t\0\0f 640 {size} ./t/{name}\0\0l 777 1 ./t/z\0{name}\0");
            let found = parse(printed.as_bytes(), Path::new("./t")).unwrap();
            prop_assert_eq!(&found[Path::new(&name)], &Shape::File { size, mode: 0o640 });
            prop_assert_eq!(&found[Path::new("z")], &Shape::Link(name.into()));
        }

        #[test]
        fn no_name_leads_out(name in "[./at]{0,9}") {
            let found = parse(format!("f 644 1 ./t{name}\0\0").as_bytes(), Path::new("./t")).unwrap_or_default();
            prop_assert!(found.keys().all(|path| path.is_relative() && path.iter().all(|part| part != "..")));
        }
    }
}
