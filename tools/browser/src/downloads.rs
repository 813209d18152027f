//! What a window's pages download, kept in a scratch folder until it is taken.

use std::collections::VecDeque;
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
const MAX_SUSPECTS: usize = 64;
const MAX_BYTES: u64 = 64 << 20;
const START_TIME: Duration = Duration::from_secs(2);
const FINISH_TIME: Duration = Duration::from_secs(30);

struct Download {
    guid: String,
    name: String,
    is_complete: bool,
}

impl Download {
    fn begun(event: &Value) -> Self {
        let name = text::abridge(&text::one_line(string(&event["suggestedFilename"])), 255);
        Self { guid: string(&event["guid"]).into(), name, is_complete: false }
    }
}

pub struct Downloads {
    link: Link,
    context: String,
    folder: TempDir,
    /// Oldest first.
    kept: watch::Sender<Vec<Download>>,
    /// Those of a frame that we don't know: another window's, or one of ours that is already gone.
    suspects: Mutex<VecDeque<Download>>,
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
            suspects: Mutex::default(),
        })
    }

    /// Returns what to tell the caller.
    pub fn begin(&self, event: &Value) -> String {
        self.keep(Download::begun(event))
    }

    pub fn suspect(&self, event: &Value) {
        let mut suspects = self.suspects.lock();
        suspects.push_front(Download::begun(event));
        // Discarding one of another context's does nothing.
        if suspects.len() > MAX_SUSPECTS {
            suspects.pop_back().inspect(|oldest| self.discard(oldest));
        }
    }

    /// A suspect is ours if its file is in our folder. Returns what to tell the caller then.
    pub fn recognise(&self, progress: &Value) -> Option<String> {
        let mut suspects = self.suspects.lock();
        let at = suspects.iter().position(|suspect| progress["guid"] == suspect.guid)?;
        let file = self.folder.path().join(&suspects[at].guid);
        let is_ours = file.with_extension("crdownload").exists() || file.exists();
        is_ours.then(|| suspects.remove(at)).flatten().map(|download| self.keep(download))
    }

    fn keep(&self, download: Download) -> String {
        let notice =
            format!("A download started: {}. save_download puts it in a project.", text::quote(&download.name));
        self.kept.send_modify(|kept| {
            if kept.len() >= MAX_FILES {
                self.discard(&kept.remove(0));
            }
            kept.push(download);
        });
        notice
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
                    self.discard(&download);
                    notice = Some(format!("The download {} {failure}, and was dropped.", text::quote(&download.name)));
                }
            }
        });
        notice
    }

    fn discard(&self, download: &Download) {
        let which = json!({ "guid": download.guid, "browserContextId": self.context });
        self.link.post(None, "Browser.cancelDownload", which);
        let _ = std::fs::remove_file(self.folder.path().join(&download.guid));
    }

    /// The name and content of the oldest.
    pub async fn take(&self) -> Result<(String, Vec<u8>)> {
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
        let mut taken = None;
        self.kept.send_modify(|kept| {
            taken = kept.first().is_some_and(|download| download.is_complete).then(|| kept.remove(0));
        });
        let download = taken.ok_or_else(|| {
            Code::NotFound.because(format!(
                "No download is waiting. Click the link to a file of at most {} MiB first.",
                MAX_BYTES >> 20
            ))
        })?;
        let path = self.folder.path().join(&download.guid);
        let content = tokio::fs::read(&path).await;
        let _ = tokio::fs::remove_file(path).await;
        Ok((download.name, content.map_err(ToolError::internal)?))
    }
}
