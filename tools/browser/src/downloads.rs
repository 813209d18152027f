//! What a window's pages download, kept in a scratch folder until it is taken.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError, text};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::cdp::{Link, lost, string};

const MAX_FILES: usize = 8;
/// As much as a project takes in one edit.
const MAX_BYTES: u64 = superagent_host::tree::MAX_FILE_BYTES as u64;
const START_TIME: Duration = Duration::from_secs(2);
const FINISH_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Download {
    guid: String,
    name: String,
    is_complete: bool,
}

pub struct Downloads {
    link: Link,
    context: String,
    folder: TempDir,
    /// Oldest first.
    kept: watch::Sender<Vec<Download>>,
    /// The files that the last sweep did not know.
    strays: Mutex<HashSet<String>>,
}

impl Downloads {
    pub async fn start(link: &Link, context: &str, scratch: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("downloads-").tempdir_in(scratch).map_err(ToolError::internal)?;
        // Files are named by Chrome's id for them, never by the page.
        let behavior = json!({
            "behavior": "allowAndName",
            "browserContextId": context,
            "downloadPath": folder.path().to_string_lossy(),
            "eventsEnabled": true,
        });
        link.send(None, "Browser.setDownloadBehavior", behavior).await?;
        Ok(Self {
            link: link.clone(),
            context: context.into(),
            folder,
            kept: watch::Sender::default(),
            strays: Mutex::default(),
        })
    }

    /// Returns what to tell the caller.
    pub fn begin(&self, event: &Value) -> String {
        let name = text::abridge(&text::one_line(string(&event["suggestedFilename"])), 255);
        let notice = format!("A download started: {}. save_download puts it in a project.", text::quote(&name));
        self.kept.send_modify(|kept| {
            if kept.len() >= MAX_FILES {
                self.discard(&kept.remove(0).guid);
            }
            kept.push(Download { guid: string(&event["guid"]).into(), name, is_complete: false });
        });
        notice
    }

    /// Chrome may report nothing of a download whose frame is gone, so only the folder shows it. A file is dropped
    /// when a second sweep finds it unannounced. Returns whether any was.
    pub fn sweep(&self) -> bool {
        let files = std::fs::read_dir(self.folder.path()).into_iter().flatten().flatten();
        let mut strays: HashSet<_> =
            files.filter_map(|file| Some(file.path().file_stem()?.to_str()?.to_owned())).collect();
        strays
            .retain(|guid| !guid.starts_with('.') && self.kept.borrow().iter().all(|download| download.guid != *guid));
        let mut earlier = self.strays.lock();
        let dropped = strays.extract_if(|guid| earlier.contains(guid)).inspect(|guid| self.discard(guid)).count();
        *earlier = strays;
        dropped > 0
    }

    /// Returns what to tell the caller, if it failed.
    pub fn progress(&self, event: &Value) -> Option<String> {
        let is_large = |key: &str| event[key].as_f64().is_some_and(|bytes| bytes > MAX_BYTES as f64);
        let failure = match string(&event["state"]) {
            _ if is_large("totalBytes") || is_large("receivedBytes") => {
                Some(format!("is over {} MiB", MAX_BYTES >> 20))
            }
            "canceled" => Some("failed".into()),
            "completed" => None,
            _ => return None,
        };
        let mut notice = None;
        self.kept.send_modify(|kept| {
            let Some(at) = kept.iter().position(|download| event["guid"] == download.guid) else { return };
            match failure {
                None => kept[at].is_complete = true,
                Some(failure) => {
                    let download = kept.remove(at);
                    self.discard(&download.guid);
                    notice = Some(format!("The download {} {failure}, and was dropped.", text::quote(&download.name)));
                }
            }
        });
        notice
    }

    fn discard(&self, guid: &str) {
        let which = json!({ "guid": guid, "browserContextId": self.context });
        self.link.post(None, "Browser.cancelDownload", which);
        let _ = std::fs::remove_file(self.folder.path().join(guid));
    }

    /// Gives `store` the oldest, which is kept if that fails. Returns its name too.
    pub async fn take<T, F: Future<Output = Result<T>>>(
        &self,
        store: impl FnOnce(Vec<u8>) -> F,
    ) -> Result<(String, T)> {
        let mut changes = self.kept.subscribe();
        let waited = async {
            let _ = timeout(START_TIME, changes.wait_for(|kept| !kept.is_empty())).await;
            let is_over = |kept: &Vec<Download>| kept.first().is_none_or(|download| download.is_complete);
            timeout(FINISH_TIME, changes.wait_for(is_over)).await.is_ok()
        };
        let is_over = tokio::select! {
            is_over = waited => is_over,
            () = self.link.closed() => return Err(lost()),
        };
        if !is_over {
            return Err(Code::Timeout.because("The download is still running. Ask for it again."));
        }
        let oldest = self.kept.borrow().first().filter(|download| download.is_complete).cloned();
        let download = oldest.ok_or_else(|| {
            Code::NotFound.because(format!(
                "No download is waiting. Click the link to a file of at most {} MiB first.",
                MAX_BYTES >> 20
            ))
        })?;
        let content = tokio::fs::read(self.folder.path().join(&download.guid)).await.map_err(ToolError::internal)?;
        let stored = store(content).await?;
        self.kept.send_modify(|kept| kept.retain(|other| other.guid != download.guid));
        self.discard(&download.guid);
        Ok((download.name, stored))
    }
}
