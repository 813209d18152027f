//! Reading at a resolved place.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use superagent_core::boundary::{Access, HEAD_BYTES};
use superagent_core::{Code, Result};

use super::folder::open_without_links;
use crate::confined::{Confined, Place, SMALL_BYTES};
use crate::{Body, Opened, io_error};

impl Confined {
    /// The root was canonical when it was registered. A link on the way to it now would move the project.
    pub(super) fn open_root(&self) -> Result<Dir> {
        open_without_links(&self.root).map_err(|error| {
            Code::ProviderUnavailable.because(format!(
                "The root of {} is gone, unreadable or now a link ({error}). The owner can restore it, or register its new place.",
                self.permit.project().id
            ))
        })
    }

    pub(super) fn top(&self) -> impl Fn(&Path) -> Result<Arc<Dir>> {
        |_| self.open_root().map(Arc::new)
    }

    pub(super) fn resolve_here(&self, path: &Path, access: Access) -> Result<Place<Arc<Dir>>> {
        self.resolve(&self.top(), path, access)
    }

    pub(super) fn open(self: &Arc<Self>, path: &Path, access: Access) -> Result<Opened> {
        let place = self.resolve_here(path, access)?;
        let name = place.file_name()?;
        let (file, size) = self.open_in(&place.folder, name, &place.path)?;
        let body = if size <= SMALL_BYTES {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            // The file may be growing.
            file.take(2 * SMALL_BYTES).read_to_end(&mut bytes).map_err(|error| io_error(&place.path, &error))?;
            Body::Whole(bytes)
        } else {
            Body::Stream(Box::new(Timed { host: Arc::clone(self), file }))
        };
        Ok(Opened { path: place.path, size, body })
    }

    /// Opens `name` if it is a regular file and no private key. Gives its size too.
    pub(super) fn open_in(&self, folder: &Dir, name: &OsStr, path: &Path) -> Result<(std::fs::File, u64)> {
        let failed = |error| io_error(path, &error);
        let (file, metadata) = open_regular(folder, name, OpenOptions::new().read(true)).map_err(failed)?;
        self.judge_content(&file, path)?;
        Ok((file, metadata.len()))
    }

    pub(super) fn judge_content(&self, file: &std::fs::File, path: &Path) -> Result<()> {
        let mut head = [0; HEAD_BYTES];
        let length = file.read_at(&mut head, 0).map_err(|error| io_error(path, &error))?;
        self.permit.boundary().judge_head(path, &head[..length])
    }
}

/// Neither follows a link nor waits on a FIFO, should one have taken the file's place.
pub(super) fn open_regular(
    folder: &Dir,
    name: &OsStr,
    options: &mut OpenOptions,
) -> io::Result<(std::fs::File, std::fs::Metadata)> {
    let file = folder.open_with(name, options.follow(FollowSymlinks::No).nonblock(true))?.into_std();
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("not a regular file")) }
}

/// A file that stops being readable when its call is out of time.
pub(super) struct Timed<H> {
    pub host: H,
    pub file: std::fs::File,
}

impl<H: std::ops::Deref<Target = Confined>> Read for Timed<H> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.host.out_of_time() { Err(ErrorKind::TimedOut.into()) } else { self.file.read(buffer) }
    }
}
