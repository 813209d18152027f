//! The names in a Git index, versions 2 to 4. They say which ignored files are tracked all the same.

use std::path::Path;

use bstr::ByteSlice;

const STAT_BYTES: usize = 40;
const HASH_BYTES: [usize; 2] = [20, 32];
const NAME_LENGTH: u16 = 0x0fff;
const EXTENDED: u16 = 0x4000;
/// Version 4 shares the beginnings of names, so a small file can hold far more than its size.
const MAX_NAME_BYTES: usize = 64 << 20;

/// In byte order, as the index has them.
#[derive(Default)]
pub(super) struct Tracked(Vec<Vec<u8>>);

impl Tracked {
    /// Empty if `index` is not understood. It doesn't say which hash it uses, so each is tried.
    pub fn parse(index: &[u8]) -> Self {
        Self(HASH_BYTES.into_iter().find_map(|hash_bytes| names(index, hash_bytes)).unwrap_or_default())
    }

    /// Whether `path` is tracked, or holds something that is.
    pub fn covers(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        let first_from = |start: &[u8]| self.0.get(self.0.partition_point(|name| &name[..] < start));
        let inside = [path, b"/"].concat();
        first_from(path).is_some_and(|name| name == path)
            || first_from(&inside).is_some_and(|name| name.starts_with(&inside))
    }
}

fn names(index: &[u8], hash_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = u32::from_be_bytes(*version) == 4;
    let (mut names, mut total) = (Vec::<Vec<u8>>::new(), 0);
    for _ in 0..u32::from_be_bytes(*count) {
        let entry = rest;
        let (flags, after_flags) = entry.get(STAT_BYTES + hash_bytes..)?.split_first_chunk()?;
        let flags = u16::from_be_bytes(*flags);
        rest = after_flags.get(if flags & EXTENDED == 0 { 0 } else { 2 }..)?;
        let mut name = Vec::new();
        if is_compressed {
            let previous = names.last().map_or(&[][..], Vec::as_slice);
            name.extend(&previous[..previous.len().checked_sub(varint(&mut rest)?)?]);
        }
        let (own, after_name) = rest.split_once_str(b"\0")?;
        name.extend(own);
        total += name.len();
        if name.is_empty()
            || name.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH)
            || total > MAX_NAME_BYTES
        {
            return None;
        }
        rest = if is_compressed {
            after_name
        } else {
            entry.get((entry.len() - after_name.len()).next_multiple_of(8)..)?
        };
        names.push(name);
    }
    Some(names)
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
