//! A project's one kept connection, and the channels on it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use superagent_core::gate::Patience;
use superagent_core::{Code, Result, SshTarget, ToolError};
use tokio::sync::{Notify, Semaphore};

use super::connect::{Connection, UnknownKey, connect};
use super::session::{Session, dropped, is_drop};

/// How many shells do a project's file work at once.
const SHELLS: usize = 4;
const UNUSED_TIME: Duration = Duration::from_mins(30);
/// The host frees a channel a moment after we do, and doesn't say when.
const RETRY: Duration = Duration::from_millis(50);
/// How long a command waits for another's channel before it takes that of the last idle shell.
const SHELL_GRACE: Duration = Duration::from_secs(1);

static LINKS: LazyLock<Mutex<HashMap<SshTarget, Pooled>>> = LazyLock::new(Mutex::default);

struct Pooled {
    link: Arc<Link>,
    used: Instant,
}

pub struct Link {
    pub(super) target: SshTarget,
    connection: Mutex<Option<Arc<Connection>>>,
    /// Held while connecting. Keeps the last failure, for those who waited meanwhile.
    connecting: tokio::sync::Mutex<Option<(Instant, ToolError)>>,
    /// Held while a channel is asked for, so that those who have to wait go in order.
    queue: tokio::sync::Mutex<()>,
    freed: Arc<Notify>,
    pub(super) idle_shells: Mutex<Vec<Session>>,
    pub(super) shell_seats: Arc<Semaphore>,
    pub(super) facts: Mutex<Option<Arc<Facts>>>,
    pub(super) programs: super::spawn::Kept,
}

/// What the host said of itself.
#[derive(Debug)]
pub struct Facts {
    pub home: PathBuf,
    pub path: String,
    pub umask: u32,
    pub has_rg: bool,
    /// Its kernel follows no link in the project for our shells, so swapping one in gains nothing.
    pub refuses_links: bool,
}

/// Runs `work` until the call is cancelled or out of time.
pub fn within<T>(patience: &Patience, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    // Unboxed, it would be copied into the future of each caller above, until the stack overflows.
    let work = Box::pin(tokio::time::timeout_at(patience.deadline.into(), work));
    async {
        match patience.cancelled.run_until_cancelled(work).await {
            Some(Ok(done)) => done,
            Some(Err(_)) => Err(Code::Timeout.because("The host took longer than a call may. Ask for less at once.")),
            None => Err(Code::Cancelled.because("The call was cancelled.")),
        }
    }
}

impl Link {
    pub fn to(target: &SshTarget) -> Arc<Self> {
        let mut links = LINKS.lock();
        links.retain(|_, Pooled { link, used }| used.elapsed() < UNUSED_TIME || Arc::strong_count(link) > 1);
        let pooled = links
            .entry(target.clone())
            .or_insert_with(|| Pooled { link: Arc::new(Self::new(target.clone())), used: Instant::now() });
        pooled.used = Instant::now();
        Arc::clone(&pooled.link)
    }

    fn new(target: SshTarget) -> Self {
        Self {
            target,
            connection: Mutex::default(),
            connecting: Default::default(),
            queue: Default::default(),
            freed: Arc::default(),
            idle_shells: Mutex::default(),
            shell_seats: Arc::new(Semaphore::new(SHELLS)),
            facts: Mutex::default(),
            programs: Default::default(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.current().is_some()
    }

    /// The next use connects anew. What is running keeps the old connection until it ends.
    pub fn disconnect(&self) {
        *self.connection.lock() = None;
        *self.facts.lock() = None;
        self.idle_shells.lock().clear();
    }

    pub(super) fn current(&self) -> Option<Arc<Connection>> {
        self.connection.lock().clone().filter(|connection| !connection.handle.is_closed())
    }

    pub(super) fn is_current(&self, connection: &Arc<Connection>) -> bool {
        self.current().is_some_and(|current| Arc::ptr_eq(&current, connection))
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let asked = Instant::now();
        let mut failure = self.connecting.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        self.disconnect();
        match connect(&self.target, UnknownKey::Refuse).await {
            Ok(connection) => Ok(Arc::clone(self.connection.lock().insert(Arc::new(connection)))),
            Err(error) => Err(failure.insert((Instant::now(), error.into())).1.clone()),
        }
    }

    /// Gives up a connection that has gone silent, long before keepalives would.
    pub(super) async fn check_alive(&self, connection: &Arc<Connection>) -> Result<()> {
        const ANSWER_TIME: Duration = Duration::from_secs(10);
        if matches!(tokio::time::timeout(ANSWER_TIME, connection.handle.send_ping()).await, Ok(Ok(()))) {
            return Ok(());
        }
        if self.is_current(connection) {
            self.disconnect();
        }
        Err(dropped())
    }

    /// Runs `work`, and looks at the connection whenever that has taken a while.
    pub(super) async fn watching<T>(
        &self,
        connection: &Arc<Connection>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        const QUIET_TIME: Duration = Duration::from_secs(3);
        let watch = async {
            loop {
                tokio::time::sleep(QUIET_TIME).await;
                self.check_alive(connection).await?;
            }
        };
        tokio::select! {
            done = work => done,
            lost = watch => lost,
        }
    }

    /// A fresh shell. Where the host has no channel to spare, this waits for one.
    pub async fn session(&self, patience: &Patience) -> Result<Session> {
        let mut was_refused = false;
        let open = async {
            if let Some(session) = self.try_session().await? {
                return Ok(session);
            }
            was_refused = true;
            let (_turn, since) = (self.queue.lock().await, Instant::now());
            loop {
                {
                    let mut idle = self.idle_shells.lock();
                    let kept = idle.len().saturating_sub(1).max(usize::from(since.elapsed() < SHELL_GRACE));
                    idle.truncate(kept);
                }
                self.until_freed().await;
                if let Some(session) = self.try_session().await? {
                    return Ok(session);
                }
            }
        };
        within(patience, open).await.map_err(|error| if was_refused { or_busy(error) } else { error })
    }

    pub(super) async fn until_freed(&self) {
        let _ = tokio::time::timeout(RETRY, self.freed.notified()).await;
    }

    /// `None` if the host refuses another channel.
    pub(super) async fn try_session(&self) -> Result<Option<Session>> {
        let attempt = async || {
            let connection = self.connection().await?;
            let opening = async {
                match connection.handle.channel_open_session().await {
                    Ok(channel) => Ok(Some(channel)),
                    Err(russh::Error::ChannelOpenFailure(_)) => Ok(None),
                    Err(_) => Err(dropped()),
                }
            };
            let Some(channel) = self.watching(&connection, opening).await? else { return Ok(None) };
            Session::start(channel, connection, Arc::clone(&self.freed)).await.map(Some)
        };
        match attempt().await {
            Err(error) if is_drop(&error) => attempt().await,
            opened => opened,
        }
    }
}

/// Running out of time, for one who was waiting for a channel.
pub(super) fn or_busy(error: ToolError) -> ToolError {
    if error.code != Code::Timeout {
        return error;
    }
    Code::ServerBusy
        .because("Running commands hold all the channels that the host's MaxSessions allows. Stop one, or wait.")
}
