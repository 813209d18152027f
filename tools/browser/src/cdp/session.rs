//! Commands to one page or out-of-process frame, which an open dialog would hold up for good.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};
use superagent_core::{Code, Result, ToolError};
use tokio::sync::watch;

use super::Link;
use crate::Dialog;

#[derive(Clone)]
pub struct Session {
    link: Link,
    id: Arc<str>,
    dialog: watch::Receiver<Option<Dialog>>,
}

impl Session {
    pub(crate) fn new(link: Link, id: &str, dialog: watch::Receiver<Option<Dialog>>) -> Self {
        Self { link, id: id.into(), dialog }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn send(&self, method: &str, params: Value) -> Result<Value> {
        let mut dialogs = self.dialog.clone();
        if let Some(dialog) = &*dialogs.borrow() {
            return Err(held_up(dialog));
        }
        let opened = async { dialogs.wait_for(Option::is_some).await.ok().and_then(|dialog| dialog.clone()) };
        tokio::select! {
            biased;
            answer = self.link.send(Some(&self.id), method, params) => answer,
            // Input that opens a dialog has been delivered.
            Some(dialog) = opened => if method.starts_with("Input.") { Ok(json!({})) } else { Err(held_up(&dialog)) },
        }
    }

    pub(crate) fn post(&self, method: &str, params: Value) {
        self.link.post(Some(&self.id), method, params);
    }
}

fn held_up(dialog: &Dialog) -> ToolError {
    Code::CommandFailed.because(format!("The page waits on a dialog: {dialog}. Answer it with handle_dialog first."))
}

impl PartialEq for Session {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Session {}

impl Hash for Session {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Session").field(&self.id).finish()
    }
}
