//! The file: a gzipped tar whose first entry lists the others.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::contents::Kind;
use crate::{Error, Result, make_parent};

const FORMAT: u32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MANIFEST: &str = "manifest.json";
const MANIFEST_BYTES: u64 = 4 << 20;
const UNPACKED_BYTES: u64 = 64 << 30;
/// Of the zeros that end a tar file.
const PADDING_BYTES: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: u32,
    pub release: String,
    pub created_at: i64,
    /// With their sizes.
    pub files: BTreeMap<String, u64>,
}

/// What a manifest of any format has.
#[derive(Deserialize)]
struct Maker {
    format: u32,
    release: String,
}

impl Manifest {
    pub(crate) fn new(now: i64) -> Self {
        Self { format: FORMAT, release: RELEASE.to_owned(), created_at: now, files: BTreeMap::new() }
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let numbers = |release: &str| release.split(['.', '-']).take(3).map(|it| it.parse().ok()).collect();
        let Maker { format, release } = serde_json::from_slice(bytes).map_err(damaged)?;
        let [theirs, ours]: [Vec<Option<u64>>; 2] = [numbers(&release), numbers(RELEASE)];
        if format > FORMAT || theirs > ours {
            return Err(Error::TooNew(release));
        }
        let manifest: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if manifest.files.values().fold(0, |sum: u64, size| sum.saturating_add(*size)) > UNPACKED_BYTES {
            return Err(damaged(format!("it unpacks to over {} GiB", UNPACKED_BYTES >> 30)));
        }
        Ok(manifest)
    }
}

fn damaged(cause: impl ToString) -> Error {
    Error::DamagedBackup(cause.to_string())
}

pub(crate) fn write(manifest: &Manifest, staging: &Path, to: &Path) -> io::Result<()> {
    let draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    let mut tar = tar::Builder::new(GzEncoder::new(draft, Compression::fast()));
    let mut append = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(manifest.created_at.unsigned_abs() / 1000);
        tar.append_data(&mut header, name, content)
    };
    let listed = serde_json::to_vec_pretty(manifest)?;
    append(MANIFEST, listed.len() as u64, &mut &listed[..])?;
    for (name, size) in &manifest.files {
        append(name, *size, &mut File::open(staging.join(name))?)?;
    }
    let draft = tar.into_inner()?.finish()?;
    draft.as_file().sync_all()?;
    draft.persist(to).map(drop).map_err(|failed| failed.error)
}

pub(crate) fn unpack(from: &Path, staging: &Path) -> Result<Manifest> {
    let mut tar = tar::Archive::new(GzDecoder::new(File::open(from).map_err(Error::at(from))?));
    // Raw, since an extended header of any size would be read into memory.
    let mut entries = tar.entries().map_err(damaged)?.raw(true);
    let first = entries.next().transpose().map_err(damaged)?.filter(|it| *it.path_bytes() == *MANIFEST.as_bytes());
    let mut listed = Vec::new();
    first
        .ok_or_else(|| damaged("it has no manifest"))?
        .take(MANIFEST_BYTES)
        .read_to_end(&mut listed)
        .map_err(damaged)?;
    let manifest = Manifest::parse(&listed)?;

    let mut awaited = manifest.files.clone();
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_file = entry.header().entry_type().is_file();
        if !is_file || Kind::of(&name).is_none() || awaited.remove(&name) != Some(entry.size()) {
            return Err(damaged(format!("{name:?} does not belong in it")));
        }
        let path = staging.join(&name);
        make_parent(&path)?;
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(&path).map_err(Error::at(&path))?;
        match io::copy(&mut entry, &mut file).and_then(|size| file.sync_all().map(|()| size)) {
            Ok(size) if size == entry.size() => {}
            Ok(_) => return Err(damaged("it is cut off")),
            Err(error) if error.raw_os_error().is_some() => return Err(Error::at(&path)(error)),
            Err(error) => return Err(damaged(error)),
        }
    }
    if let Some(name) = awaited.keys().next() {
        return Err(damaged(format!("{name:?} is missing")));
    }
    // Gzip's checksum is compared only at the very end.
    match io::copy(&mut tar.into_inner().take(PADDING_BYTES), &mut io::sink()).map_err(damaged)? {
        PADDING_BYTES => Err(damaged("it goes on after its end")),
        _ => Ok(manifest),
    }
}
