//! Files that arrive in parts.

use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, text};

use super::files::{FILE_BYTES, File};
use super::request::Request;
use super::store::Book;
use super::{given, missing, required, sha256};
use crate::{invalid, random_id};

const AT_ONCE: usize = 16;
const STALE_AFTER: Millis = 24 * 3_600_000;

impl Book<'_> {
    fn upload(&self, request: &Request) -> Result<File> {
        let id = required(&request.transfer_id, "transferId")?;
        self.files("transfer = ?1", [id])?.pop().ok_or_else(|| {
            Code::NotFound
                .because(format!("{} is no open transfer. transfer.status with no id shows them.", text::quote(id)))
        })
    }

    fn progress(&self, file: &File) -> Result<Value> {
        Ok(json!({
            "transferId": file.transfer_id,
            "sessionId": file.session_id,
            "filePath": file.file_path,
            "totalBytes": file.size,
            "nextOffset": self.stored_bytes(file)?,
        }))
    }

    pub fn uploads(&self) -> Result<Vec<Value>> {
        self.files("transfer NOT NULL", [])?.iter().map(|file| self.progress(file)).collect()
    }

    /// Beginning the same file again gives the transfer that is under way.
    pub fn begin_upload(&self, request: &Request) -> Result<Value> {
        let size = request.total_bytes.ok_or_else(|| missing("totalBytes"))? as usize;
        let sha256 = required(&request.sha256, "sha256")?.to_ascii_lowercase();
        if size > FILE_BYTES {
            return Err(
                Code::TooLarge.because(format!("A file in Brain has at most {} MiB. Split it.", FILE_BYTES >> 20))
            );
        }
        if sha256.len() != 64 || !sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(invalid("`sha256` is 64 hexadecimal digits."));
        }
        let file =
            File { size, sha256, transfer_id: Some(random_id("btr")?), ..request.new_file(self, request.path()?)? };
        let is_the_same =
            |other: &File| other.transfer_id.is_some() && (other.size, &other.sha256) == (size, &file.sha256);
        if let Some(begun) = self.file_or_upload(&file.session_id, &file.file_path)?.filter(is_the_same) {
            return self.progress(&begun);
        }
        self.drop_stale_uploads()?;
        if self.uploads()?.len() >= AT_ONCE {
            return Err(Code::ServerBusy.because(format!("{AT_ONCE} transfers are open. Finish or abort one.")));
        }
        self.progress(&self.enter(file)?)
    }

    pub fn upload_status(&self, request: &Request) -> Result<Value> {
        match given(&request.transfer_id) {
            Some(_) => self.progress(&self.upload(request)?),
            None => Ok(json!({ "transfers": self.uploads()? })),
        }
    }

    /// A part that has already arrived can be sent again.
    pub fn append_upload(&self, request: &Request) -> Result<Value> {
        let (file, part) = (self.upload(request)?, request.payload()?);
        let (offset, stored) = (request.offset.ok_or_else(|| missing("offset"))? as usize, self.stored_bytes(&file)?);
        if offset + part.len() > file.size {
            return Err(invalid(format!("That part ends past `totalBytes`, which is {}.", file.size)));
        }
        if offset == stored {
            self.append(&file, &part)?;
            self.execute("UPDATE files SET updated_at = ?2 WHERE id = ?1", [file.id, self.now])?;
        } else if self.bytes(&file, offset, part.len())? != part {
            return Err(invalid(format!("{stored} bytes have arrived. Go on from that `offset`.")));
        }
        self.progress(&file)
    }

    pub fn finish_upload(&self, request: &Request) -> Result<Value> {
        let file = self.upload(request)?;
        let content = self.bytes(&file, 0, file.size)?;
        if content.len() < file.size {
            return Err(invalid(format!(
                "Only {} of {} bytes have arrived. Append the rest.",
                content.len(),
                file.size
            )));
        }
        if sha256(content) != file.sha256 {
            return Err(invalid("What arrived doesn't have the transfer's `sha256`. Abort it, and begin again."));
        }
        self.execute("UPDATE files SET transfer = NULL, updated_at = ?2 WHERE id = ?1", [file.id, self.now])?;
        Ok(json!(File { transfer_id: None, updated_at: self.now, ..file }))
    }

    pub fn abort_upload(&self, request: &Request) -> Result<Value> {
        let file = self.upload(request)?;
        self.delete_file(&file).map(|()| json!({ "transferId": file.transfer_id, "aborted": true }))
    }

    pub fn drop_stale_uploads(&self) -> Result<Value> {
        let removed =
            self.execute("DELETE FROM files WHERE transfer NOT NULL AND updated_at <= ?1", [self.now - STALE_AFTER])?;
        Ok(json!({ "removed": removed }))
    }
}
