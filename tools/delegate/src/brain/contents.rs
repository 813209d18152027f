//! Files' bytes, in chunks of one size, so that reading or adding a part costs only that part.

use rusqlite::params;
use superagent_core::{Code, Result, text};
use superagent_workspace::database::failed;

use super::files::File;
use super::sha256;
use super::store::Book;

pub const CHUNK_BYTES: usize = 256 << 10;

impl Book<'_> {
    pub fn stored_bytes(&self, file: &File) -> Result<usize> {
        Ok(self.number("SELECT ifnull(sum(length(bytes)), 0) FROM chunks WHERE file = ?1", [file.id])? as usize)
    }

    /// At most `most` bytes.
    pub fn bytes(&self, file: &File, offset: usize, most: usize) -> Result<Vec<u8>> {
        let select = "SELECT bytes FROM chunks WHERE file = ?1 AND number >= ?2 AND number < ?3 ORDER BY number";
        let range = params![file.id, (offset / CHUNK_BYTES) as i64, (offset + most).div_ceil(CHUNK_BYTES) as i64];
        let mut statement = self.database.prepare_cached(select).map_err(failed)?;
        let mut bytes = Vec::new();
        for chunk in statement.query_map(range, |row| row.get::<_, Vec<u8>>(0)).map_err(failed)? {
            bytes.extend(chunk.map_err(failed)?);
        }
        bytes.drain(..bytes.len().min(offset % CHUNK_BYTES));
        bytes.truncate(most);
        Ok(bytes)
    }

    /// All of it, if it has its checksum.
    pub fn content(&self, file: &File) -> Result<Vec<u8>> {
        Some(self.bytes(file, 0, file.size)?).filter(|content| sha256(content) == file.sha256).ok_or_else(|| {
            Code::FileChanged
                .because(format!("{} doesn't match its checksum. Store it again.", text::quote(&file.file_path)))
        })
    }

    pub fn append(&self, file: &File, added: &[u8]) -> Result<()> {
        let first = self.stored_bytes(file)? / CHUNK_BYTES;
        let mut tail = self.bytes(file, first * CHUNK_BYTES, CHUNK_BYTES)?;
        tail.extend_from_slice(added);
        (first as i64..).zip(tail.chunks(CHUNK_BYTES)).try_for_each(|(number, chunk)| {
            self.execute("INSERT OR REPLACE INTO chunks VALUES (?1, ?2, ?3)", params![file.id, number, chunk]).map(drop)
        })
    }
}
