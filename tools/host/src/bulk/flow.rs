//! One file on its way: counted, judged by its start, and hashed.

use std::fs::Metadata;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest;
use bytes::Bytes;
use superagent_core::Result;
use superagent_core::boundary::{Boundary, HEAD_BYTES};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};
use tokio_util::sync::CancellationToken;

use super::{cancelled, changed, damaged};
use crate::io_error;

const CHUNK_BYTES: usize = 512 << 10;

#[async_trait]
pub trait Source: Send {
    async fn next(&mut self) -> Result<Chunk>;
}

pub enum Chunk {
    Data(Bytes),
    /// With the SHA-256 that another host computed, if the file is on one.
    End(Option<String>),
}

#[derive(Clone)]
pub struct Watch {
    /// Each boundary that the content must pass, with the path that it has there.
    pub judges: Vec<(Boundary, PathBuf)>,
    pub advanced: Arc<dyn Fn(u64) + Send + Sync>,
    pub stop: CancellationToken,
}

pub struct Flow {
    source: Box<dyn Source>,
    path: PathBuf,
    size: u64,
    watch: Watch,
    seen: u64,
    /// Held back until it has been judged.
    head: Option<Vec<u8>>,
    hash: digest::Context,
}

impl Flow {
    pub fn new(source: Box<dyn Source>, path: &Path, size: u64, watch: Watch) -> Self {
        let hash = digest::Context::new(&digest::SHA256);
        Self { source, path: path.to_owned(), size, watch, seen: 0, head: Some(Vec::new()), hash }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Of all that has come so far.
    pub fn hash(&self) -> String {
        data_encoding::HEXLOWER.encode(self.hash.clone().finish().as_ref())
    }

    /// `None` only once the whole file has come, as its host has it.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let chunk = self.watch.stop.run_until_cancelled(self.source.next()).await.ok_or_else(cancelled)??;
            let bytes = match chunk {
                Chunk::Data(bytes) if self.seen + bytes.len() as u64 <= self.size => bytes,
                Chunk::End(Some(hash)) if self.seen == self.size && hash != self.hash() => {
                    return Err(damaged(&self.path));
                }
                Chunk::End(_) if self.seen == self.size => return Ok(None),
                _ => return Err(changed(&self.path)),
            };
            self.seen += bytes.len() as u64;
            self.hash.update(&bytes);
            (self.watch.advanced)(bytes.len() as u64);
            let Some(mut head) = self.head.take() else { return Ok(Some(bytes)) };
            head.extend_from_slice(&bytes);
            if head.len() >= HEAD_BYTES || self.seen == self.size {
                let start = &head[..head.len().min(HEAD_BYTES)];
                self.watch.judges.iter().try_for_each(|(boundary, path)| boundary.judge_head(path, start))?;
                return Ok(Some(head.into()));
            }
            self.head = Some(head);
        }
    }

    /// `path` names `file` in an error.
    pub(crate) async fn drain_into(&mut self, file: std::fs::File, path: &Path) -> Result<std::fs::File> {
        let failed = |error| io_error(path, &error);
        let mut file = BufWriter::with_capacity(CHUNK_BYTES, tokio::fs::File::from_std(file));
        while let Some(bytes) = self.next().await? {
            file.write_all(&bytes).await.map_err(failed)?;
        }
        file.flush().await.map_err(failed)?;
        Ok(file.into_inner().into_std().await)
    }

    /// The same file, by way of a nameless one in `folder`. A download that had to wait for an
    /// upload would stall its whole connection, which may be the one that the upload needs.
    pub async fn spooled(mut self, folder: &Path) -> Result<Self> {
        let path = self.path.clone();
        let failed = |error| io_error(&path, &error);
        let mut file = self.drain_into(tempfile::tempfile_in(folder).map_err(failed)?, &path).await?;
        file.rewind().map_err(failed)?;
        let source = FileSource { hash: Some(self.hash()), ..FileSource::new(file, &path).map_err(failed)? };
        Ok(Self::new(Box::new(source), &path, self.size, self.watch))
    }
}

pub(crate) struct FileSource {
    file: tokio::fs::File,
    path: PathBuf,
    opened: Metadata,
    hash: Option<String>,
}

impl FileSource {
    pub(crate) fn new(file: std::fs::File, path: &Path) -> io::Result<Self> {
        Ok(Self { opened: file.metadata()?, file: file.into(), path: path.to_owned(), hash: None })
    }
}

#[async_trait]
impl Source for FileSource {
    async fn next(&mut self) -> Result<Chunk> {
        let failed = |error| io_error(&self.path, &error);
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        if self.file.read_buf(&mut bytes).await.map_err(failed)? > 0 {
            return Ok(Chunk::Data(bytes.into()));
        }
        if self.file.metadata().await.map_err(failed)?.modified().ok() != self.opened.modified().ok() {
            return Err(changed(&self.path));
        }
        Ok(Chunk::End(self.hash.take()))
    }
}
