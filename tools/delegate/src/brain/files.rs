//! A session's files.

use data_encoding::{BASE64, BASE64_NOPAD};
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use superagent_core::{Code, Millis, Result, limits, text};

use super::request::Request;
use super::store::Book;
use super::{fitting, given, missing, page, sha256};
use crate::invalid;

pub const AREAS: [&str; 3] = ["scratch", "artifacts", "evidence"];
pub const FILE_BYTES: usize = 20 << 20;
const CALL_BYTES: usize = 5 << 20;
const PATH_BYTES: usize = 512;
const MAX_FILES: i64 = 5000;
/// A multiple of three, so that the pages' base64 can be joined as it is.
const PAGE_BYTES: usize = 42 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    #[serde(skip_serializing)]
    pub id: i64,
    pub session_id: String,
    pub file_path: String,
    #[serde(rename = "totalBytes")]
    pub size: usize,
    pub sha256: String,
    pub summary: Option<String>,
    pub tags: Vec<String>,
    pub updated_at: Millis,
    /// The job that it was promoted from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Set while it is being uploaded. Until then it holds its name and its room, and can't be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer_id: Option<String>,
}

impl File {
    /// Whether it is at `path`, or below it.
    pub fn is_within(&self, path: &str) -> bool {
        let (start, rest) = self.file_path.split_at_checked(path.len()).unwrap_or_default();
        start.eq_ignore_ascii_case(path) && (rest.is_empty() || rest.starts_with('/'))
    }
}

/// A file, a folder or an area, in the one way that it is stored.
pub fn folder_path(given: &str) -> Result<String> {
    let mut names: Vec<_> = given.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    let is_odd =
        given.starts_with('/') || given.contains(|c: char| c.is_control() || c == '\\') || names.contains(&"..");
    match AREAS.into_iter().find(|area| names.first().is_some_and(|first| first.eq_ignore_ascii_case(area))) {
        Some(area) if !is_odd && given.len() <= PATH_BYTES => {
            names[0] = area;
            Ok(names.join("/"))
        }
        _ => Err(invalid(format!(
            "{} is no path in Brain. Start it with scratch/, artifacts/ or evidence/, without `..`, in at most {PATH_BYTES} bytes.",
            text::quote(given)
        ))),
    }
}

pub fn file_path(given: &str) -> Result<String> {
    let path = Some(folder_path(given)?).filter(|path| path.contains('/') && !given.ends_with('/'));
    path.ok_or_else(|| invalid(format!("{} is a folder. Name a file in it.", text::quote(given))))
}

impl Request {
    pub(super) fn path(&self) -> Result<String> {
        let named = given(&self.filename).map(|name| format!("artifacts/{name}"));
        file_path(given(&self.file_path).or(named.as_deref()).ok_or_else(|| missing("filePath"))?)
    }

    pub(super) fn folder(&self) -> Result<Option<String>> {
        let named = given(&self.filename).map(|name| format!("artifacts/{name}"));
        given(&self.file_path).or(named.as_deref()).map(folder_path).transpose()
    }

    pub(super) fn payload(&self) -> Result<Vec<u8>> {
        let bytes = match (self.content.as_deref(), self.base64.as_deref()) {
            (None, None) => return Err(invalid("This action needs `content` or `base64`.")),
            (Some(content), None | Some("")) => content.into(),
            (None | Some(""), Some(encoded)) => {
                let bare: String = encoded.split_ascii_whitespace().collect();
                let decoded = BASE64_NOPAD.decode(bare.trim_end_matches('=').as_bytes());
                decoded.map_err(|error| invalid(format!("`base64` can't be decoded: {error}.")))?
            }
            _ => return Err(invalid("Give `content` or `base64`, not both.")),
        };
        if bytes.len() > CALL_BYTES {
            return Err(Code::TooLarge
                .because(format!("One call stores {} MiB. Send it in parts, with transfer.begin.", CALL_BYTES >> 20)));
        }
        Ok(bytes)
    }

    /// The record of a file that is about to be stored at `file_path`.
    pub(super) fn new_file(&self, book: &Book, file_path: String) -> Result<File> {
        let mut file = File { session_id: book.session(&self.session_id)?, file_path, ..File::default() };
        file.annotate(self);
        Ok(file)
    }
}

impl Book<'_> {
    pub fn files(&self, filter: &str, parameters: impl Params) -> Result<Vec<File>> {
        let select = format!(
            "SELECT json_object(
                'id', id, 'sessionId', session, 'filePath', path, 'totalBytes', size, 'sha256', sha256, 'summary', summary,
                'tags', json(tags), 'updatedAt', updated_at, 'jobId', job, 'transferId', transfer
            ) FROM files WHERE {filter} ORDER BY session, path"
        );
        self.select(&select, parameters)
    }

    /// With no session, those of all.
    pub fn finished_files(&self, session: Option<&str>) -> Result<Vec<File>> {
        self.files("session = ifnull(?1, session) AND transfer IS NULL", [session])
    }

    pub fn file_or_upload(&self, session: &str, path: &str) -> Result<Option<File>> {
        Ok(self.files("session = ?1 AND path = ?2", [session, path])?.pop())
    }

    pub fn file(&self, session: &str, path: &str) -> Result<File> {
        self.file_or_upload(session, path)?.filter(|file| file.transfer_id.is_none()).ok_or_else(|| {
            Code::NotFound
                .because(format!("The session {session} has no {}. `files` shows what it has.", text::quote(path)))
        })
    }

    pub fn requested_file(&self, request: &Request) -> Result<File> {
        self.file(&self.session(&request.session_id)?, &request.path()?)
    }

    /// Takes the name and the room of a file that has no content yet.
    pub fn enter(&self, mut file: File) -> Result<File> {
        if let Some(other) = self.file_or_upload(&file.session_id, &file.file_path)? {
            let path = text::quote(&other.file_path);
            return Err(Code::AlreadyExists.because(match other.transfer_id {
                Some(id) => format!("{path} is being uploaded as {id}. Finish or abort that."),
                None => format!("{path} exists. Choose another name."),
            }));
        }
        let File { session_id, file_path, size, sha256, summary, tags, job_id, transfer_id, .. } = &file;
        let row = params![
            session_id,
            file_path,
            *size as i64,
            sha256,
            summary,
            json!(tags).to_string(),
            job_id,
            self.now,
            transfer_id
        ];
        self.execute("INSERT INTO files VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)", row)?;
        (file.id, file.updated_at) = (self.database.last_insert_rowid(), self.now);
        self.check_room("files", MAX_FILES).map(|()| file)
    }

    pub fn create_file(&self, file: File, content: &[u8]) -> Result<File> {
        let file = self.enter(File { size: content.len(), sha256: sha256(content), ..file })?;
        self.append(&file, content).map(|()| file)
    }

    pub fn delete_file(&self, file: &File) -> Result<()> {
        self.execute("DELETE FROM files WHERE id = ?1", [file.id]).map(drop)
    }

    pub fn write(&self, request: &Request) -> Result<Value> {
        let (mut file, content) = (request.new_file(self, request.path()?)?, request.payload()?);
        if given(&request.sha256).is_some_and(|expected| !expected.eq_ignore_ascii_case(&sha256(&content))) {
            return Err(invalid("What arrived doesn't have that `sha256`. Send it again."));
        }
        match self.file_or_upload(&file.session_id, &file.file_path)?.filter(|old| old.transfer_id.is_none()) {
            Some(old) if request.overwrite => {
                self.delete_file(&old)?;
                (file.summary, file.tags) = (old.summary, old.tags);
                file.annotate(request);
            }
            Some(old) => {
                let path = text::quote(&old.file_path);
                return Err(
                    Code::AlreadyExists.because(format!("{path} exists. Choose another name, or set `overwrite`."))
                );
            }
            None => {}
        }
        Ok(json!(self.create_file(file, &content)?))
    }

    fn requested_files(&self, request: &Request) -> Result<Vec<File>> {
        let (mut files, folder) = (self.finished_files(Some(&self.session(&request.session_id)?))?, request.folder()?);
        files.retain(|file| folder.iter().all(|folder| file.is_within(folder)));
        Ok(files)
    }

    pub fn list_files(&self, request: &Request) -> Result<Value> {
        Ok(page("files", &self.requested_files(request)?, request.offset))
    }

    fn read_page(&self, request: &Request) -> Result<(File, usize, Vec<u8>)> {
        let (file, offset) = (self.requested_file(request)?, request.offset.unwrap_or_default() as usize);
        if offset > file.size {
            return Err(invalid(format!("`offset` is past the file's {} bytes.", file.size)));
        }
        let bytes = self.bytes(&file, offset, PAGE_BYTES)?;
        Ok((file, offset, bytes))
    }

    pub fn read_bytes(&self, request: &Request) -> Result<Value> {
        let (file, offset, bytes) = self.read_page(request)?;
        Ok(part(&file, offset, bytes.len(), ("base64", "base64"), &BASE64.encode(&bytes)))
    }

    pub fn read_text(&self, request: &Request) -> Result<Value> {
        let (file, offset, bytes) = self.read_page(request)?;
        let is_last = offset + bytes.len() == file.size;
        let mut content = str::from_utf8(&bytes)
            .or_else(|error| match error.error_len() {
                None if !is_last => str::from_utf8(&bytes[..error.valid_up_to()]),
                _ => Err(error),
            })
            .map_err(|_| {
                invalid(format!("{} is not UTF-8 text from there. Use artifact.read.", text::quote(&file.file_path)))
            })?;
        while json!(content).to_string().len() > limits::CONTENT_BYTES {
            content = text::clip(content, content.len() / 2);
        }
        Ok(part(&file, offset, content.len(), ("utf8", "content"), content))
    }

    /// What a client needs after a crash: which files are not as they were stored, and which uploads it can go on with.
    pub fn verify(&self, request: &Request) -> Result<Value> {
        let (files, mut damaged) = (self.requested_files(request)?, Vec::new());
        for file in &files {
            if sha256(self.bytes(file, 0, file.size)?) != file.sha256 {
                damaged.push(&file.file_path);
            }
        }
        let intact = files.len() - damaged.len();
        Ok(
            json!({ "checked": files.len(), "intact": intact, "damaged": fitting(damaged, 24 << 10), "transfers": self.uploads()? }),
        )
    }
}

fn part(file: &File, offset: usize, length: usize, (encoding, field): (&str, &str), data: &str) -> Value {
    let done = offset + length == file.size;
    json!({
        "sessionId": file.session_id,
        "filePath": file.file_path,
        "sha256": file.sha256,
        "offset": offset,
        "length": length,
        "totalBytes": file.size,
        "nextOffset": (!done).then_some(offset + length),
        "done": done,
        "encoding": encoding,
        field: data,
    })
}
