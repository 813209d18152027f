//! Reading a small file that the kernel has in memory. That takes less time than handing it to another thread would.

use std::io::IoSliceMut;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::ReadWriteFlags;
use superagent_core::boundary::{Access, HEAD_BYTES};
use superagent_core::limits::PATH_BYTES;

use crate::confined::Confined;
use crate::{Body, Opened};

const MOST_BYTES: u64 = 64 << 10;
const MOST_NAMES: usize = 32;

impl Confined {
    /// `None` for all but a permitted file at a plain path with no link in it, and where the disk would be waited
    /// for. [`Self::open`] then decides, and words the refusal.
    pub(super) fn open_cached(&self, asked: &Path) -> Option<Opened> {
        let full = self.permit.folder().join(asked);
        let given = full.strip_prefix(&self.root).unwrap_or(&full);
        let is_plain =
            full.as_os_str().len() <= PATH_BYTES && given.components().all(|name| matches!(name, Component::Normal(_)));
        let path: std::path::PathBuf =
            (is_plain && given.iter().count() <= MOST_NAMES).then(|| given.iter().collect())?;
        let boundary = self.permit.boundary();
        boundary.judge(&path, Access::Read).ok()?;

        let absolute = self.root.join(&path);
        let open = |flags| {
            let rules = ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
            let file = std::fs::File::from(
                rustix::fs::openat2(CWD, &absolute, flags | OFlags::CLOEXEC, Mode::empty(), rules).ok()?,
            );
            let size = file.metadata().ok().filter(|it| it.is_file() && it.size() <= MOST_BYTES)?.size();
            Some((file, size))
        };
        // Really opening a FIFO or a device would do something.
        open(OFlags::PATH)?;
        let (file, size) = open(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let mut bytes = vec![0; size as usize + 1];
        let length = rustix::io::preadv2(&file, &mut [IoSliceMut::new(&mut bytes)], 0, ReadWriteFlags::NOWAIT).ok()?;
        bytes.truncate(length);
        let is_fit = length as u64 == size && boundary.judge_head(&path, &bytes[..length.min(HEAD_BYTES)]).is_ok();
        is_fit.then_some(Opened { path, size, body: Body::Whole(bytes) })
    }
}
