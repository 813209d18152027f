//! The open windows, and the Chrome that lives as long as one of them needs it.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use superagent_core::{Code, OWNER, Result};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::chrome::{Chrome, Endpoint};
use crate::{Surroundings, Window};

const MAX_WINDOWS: usize = 16;
const REVIEW_EVERY: Duration = Duration::from_secs(1);
const OWN_IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// Shorter, since the owner's tabs are held to the rule meanwhile, and nothing is lost by letting go.
const SHARED_IDLE_TIME: Duration = Duration::from_secs(5 * 60);

pub struct Pool {
    pub folder: PathBuf,
    surroundings: Arc<dyn Surroundings>,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    chrome: Option<Chrome>,
    windows: Vec<Arc<Window>>,
    reviewer: Option<AbortOnDropHandle<()>>,
}

impl Open {
    fn find(&self, connection: &str, attached: Option<u16>) -> Option<Arc<Window>> {
        let is_it =
            |window: &&Arc<Window>| window.is_open() && window.connection() == connection && window.port() == attached;
        self.windows.iter().find(is_it).cloned()
    }

    async fn tidy(&mut self) {
        self.windows.retain(|window| window.is_open());
        let is_needed = self.windows.iter().any(|window| !window.is_shared());
        if let Some(chrome) = self.chrome.take_if(|_| !is_needed) {
            chrome.end().await;
        }
    }
}

impl Pool {
    pub fn new(folder: PathBuf, surroundings: Arc<dyn Surroundings>) -> Arc<Self> {
        Arc::new(Self { folder, surroundings, open: Mutex::default() })
    }

    pub async fn own(&self, connection: &str) -> Option<Arc<Window>> {
        self.open.lock().await.find(connection, None)
    }

    pub async fn window(self: &Arc<Self>, connection: &str, attached: Option<u16>) -> Result<Arc<Window>> {
        if let Some(window) = self.open.lock().await.find(connection, attached) {
            window.touch();
            return Ok(window);
        }
        let rule = self.surroundings.rule(connection);
        // Outside the lock, so that a port that doesn't answer holds up nobody else.
        let view = match attached {
            Some(port) => Some(Window::attach(connection, Endpoint::discover(port).await?, rule.clone()).await?),
            None => None,
        };
        let mut open = self.open.lock().await;
        if let Some(window) = open.find(connection, attached) {
            return Ok(window);
        }
        open.tidy().await;
        if open.windows.len() >= MAX_WINDOWS {
            return Err(Code::ServerBusy.because(format!(
                "{MAX_WINDOWS} connections have a browser open, which is the limit. Try again when one has closed."
            )));
        }
        open.reviewer.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(review(Arc::downgrade(self)))));
        let window = match view {
            Some(view) => view,
            None => {
                let chrome = match &mut open.chrome {
                    Some(chrome) => chrome,
                    none => none.insert(Chrome::launch(&self.folder).await?),
                };
                Window::create(connection, chrome, rule).await?
            }
        };
        open.windows.push(Arc::clone(&window));
        Ok(window)
    }

    /// Returns whether any was open.
    pub async fn close_where(&self, is_over: impl Fn(&Arc<Window>) -> bool) -> bool {
        let mut open = self.open.lock().await;
        let over: Vec<_> = open.windows.iter().filter(|window| window.is_open() && is_over(window)).cloned().collect();
        over.iter().for_each(|window| window.close());
        open.tidy().await;
        !over.is_empty()
    }

    async fn is_over(&self, window: &Window) -> bool {
        let Some(grant) = self.surroundings.grant(window.connection()).await else { return true };
        match window.port() {
            None => window.idle_time() > OWN_IDLE_TIME,
            Some(port) => {
                window.idle_time() > SHARED_IDLE_TIME
                    || !(window.connection() == OWNER || grant.debug_ports.contains(&port))
            }
        }
    }
}

/// Grants change in other processes, so they are polled, but only while something is open.
async fn review(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(REVIEW_EVERY).await;
        let Some(pool) = pool.upgrade() else { return };
        let windows = pool.open.lock().await.windows.clone();
        for window in windows {
            if pool.is_over(&window).await {
                window.close();
            } else {
                window.review_downloads();
            }
        }
        let mut open = pool.open.lock().await;
        open.tidy().await;
        if open.windows.is_empty() {
            open.reviewer = None;
            return;
        }
    }
}
