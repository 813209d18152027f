//! The place of one peer, across its starts: started on demand, stopped when idle, held back after failures.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{self, BoxFuture};
use parking_lot::Mutex;
use serde_json::Value;
use superagent_core::{Code, Result, ToolError};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::http::Endpoint;
use crate::link::{Link, Wire};
use crate::peer::Peer;
use crate::pool::Shared;
use crate::stats::{State, Stats};
use crate::stdio;
use crate::transport::{Transport, Upstream};

const START_TIME: Duration = Duration::from_secs(25);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A run this long clears the record of failures.
const STABLE: Duration = Duration::from_mins(1);

type Start = future::Shared<BoxFuture<'static, Result<Arc<Peer>>>>;

/// What outlasts a restart.
pub struct Home {
    pub shared: Arc<Shared>,
    pub upstream: Upstream,
    pub connection: Option<String>,
    pub stats: Arc<Mutex<Stats>>,
    pub subscriptions: Mutex<BTreeSet<String>>,
    /// Set for a server that ignores `server/discover`, or dies of it.
    pub skips_discovery: AtomicBool,
    pub stopped: CancellationToken,
    pub tasks: TaskTracker,
    failed_start: Mutex<Option<Instant>>,
}

impl Home {
    /// `what` follows the upstream's name.
    pub fn error(&self, code: Code, what: &str) -> ToolError {
        code.because(format!("The upstream `{}` {what}", self.upstream.name))
    }

    pub fn unavailable(&self, what: &str) -> ToolError {
        self.error(Code::ProviderUnavailable, what)
    }
}

pub struct Slot {
    home: Arc<Home>,
    latest: Option<(Instant, Start)>,
    /// In a row, before the latest start.
    failures: u32,
    _stop: DropGuard,
}

struct Failed {
    streak: u32,
    wait: Duration,
    why: String,
}

impl Slot {
    pub fn new(
        shared: &Arc<Shared>,
        upstream: &Upstream,
        connection: Option<String>,
        stats: &Arc<Mutex<Stats>>,
    ) -> Self {
        let home = Arc::new(Home {
            shared: Arc::clone(shared),
            upstream: upstream.clone(),
            connection,
            stats: Arc::clone(stats),
            subscriptions: Mutex::default(),
            skips_discovery: AtomicBool::new(false),
            stopped: CancellationToken::new(),
            tasks: TaskTracker::new(),
            failed_start: Mutex::default(),
        });
        Self { _stop: home.stopped.clone().drop_guard(), home, latest: None, failures: 0 }
    }

    /// `None` before the first start, and during one.
    fn outcome(&self) -> Option<Result<Arc<Peer>>> {
        let start = &self.latest.as_ref()?.1;
        start.peek().cloned().or_else(|| tokio::task::unconstrained(start.clone()).now_or_never())
    }

    fn running(&self) -> Option<Arc<Peer>> {
        self.outcome()?.ok().filter(|peer| !peer.link.closed.is_cancelled())
    }

    /// A first crash costs no wait. From then on it doubles.
    fn failed(&self) -> Option<Failed> {
        let (at, why, least) = match self.outcome()? {
            Ok(peer) => peer.link.fault.get().map(|(at, why)| (*at, self.home.unavailable(why).message, 1))?,
            Err(error) => ((*self.home.failed_start.lock())?, error.message, 2),
        };
        let was_stable = at.duration_since(self.latest.as_ref()?.0) > STABLE;
        let streak = least.max(if was_stable { 1 } else { self.failures.saturating_add(1) });
        let backoff = LONGEST_BACKOFF.min(Duration::from_secs((1 << streak.min(8)) / 4));
        Some(Failed { streak, wait: backoff.saturating_sub(at.elapsed()), why })
    }

    pub fn state(&self) -> State {
        match self.outcome() {
            None if self.latest.is_some() => State::Starting,
            _ if self.running().is_some() => State::Running,
            _ if self.failed().is_some_and(|failed| !failed.wait.is_zero()) => State::Backoff,
            _ => State::Stopped,
        }
    }

    pub fn pid(&self) -> Option<u32> {
        match &self.running()?.link.wire {
            Wire::Stdio(pipe) => pipe.pid,
            Wire::Http(_) => None,
        }
    }

    pub fn start(&mut self) -> Result<Start> {
        let is_usable = self.outcome().is_none() || self.running().inspect(|peer| peer.link.touch()).is_some();
        if let Some((_, start)) = self.latest.as_ref().filter(|_| is_usable) {
            return Ok(start.clone());
        }
        self.failures = match self.failed() {
            Some(Failed { wait, why, .. }) if !wait.is_zero() => {
                let seconds = wait.as_secs() + 1;
                let why = format!("{why} This call was not sent. Try again in {seconds} s.");
                return Err(Code::ProviderUnavailable.because(why).with("retryAfterSeconds", seconds));
            }
            failed => failed.map_or(0, |failed| failed.streak),
        };
        let (sender, outcome) = oneshot::channel();
        self.home.tasks.spawn(run(Arc::clone(&self.home), sender));
        let stopped = self.home.unavailable("was stopped while it started. Try again.");
        let start = outcome.map(|outcome| outcome.unwrap_or(Err(stopped))).boxed().shared();
        self.latest = Some((Instant::now(), start.clone()));
        Ok(start)
    }

    pub async fn stop(self) {
        self.home.stopped.cancel();
        self.home.tasks.close();
        self.home.tasks.wait().await;
    }
}

async fn run(home: Arc<Home>, started: oneshot::Sender<Result<Arc<Peer>>>) {
    home.stats.lock().starts += 1;
    let (link, capabilities) = match home.stopped.run_until_cancelled(connect(&home)).await {
        Some(Ok(connected)) => connected,
        Some(Err(error)) => {
            *home.failed_start.lock() = Some(Instant::now());
            home.stats.lock().last_error = Some(error.message.clone());
            return drop(started.send(Err(error)));
        }
        None => return,
    };
    home.stats.lock().revision = link.revision.lock().clone();
    let serve = async {
        link.listen_afresh().await;
        link.restore_subscriptions().await;
        link.touch();
        let _ = started.send(Ok(Arc::new(Peer { link: Arc::clone(&link), capabilities: capabilities.clone() })));
        while let Some(left) = home.shared.idle.checked_sub(link.idle_for()) {
            sleep(left).await;
        }
    };
    tokio::select! {
        () = serve => {}
        () = link.listen(&capabilities) => {}
        () = link.publish_notices() => {}
        () = link.closed.cancelled() => {}
    }
    link.close(None);
    link.end_session().await;
}

async fn connect(home: &Arc<Home>) -> Result<(Arc<Link>, Value)> {
    let mut attempt = attempt(home).await;
    let is_stdio = matches!(home.upstream.transport, Transport::Stdio { .. });
    if is_stdio && attempt.as_ref().is_err_and(|error| error.code == Code::Timeout) {
        // A second try would outlast the call, so the next start takes the other way.
        home.skips_discovery.fetch_not(Ordering::Relaxed);
        return attempt;
    }
    if attempt.is_err() && is_stdio && !home.skips_discovery.swap(true, Ordering::Relaxed) {
        // A server that only knows the new revision fails this way too, and then the first error says more.
        attempt = self::attempt(home).await.or(attempt);
    }
    if attempt.is_err() {
        home.skips_discovery.store(false, Ordering::Relaxed);
    }
    attempt
}

async fn attempt(home: &Arc<Home>) -> Result<(Arc<Link>, Value)> {
    let link = match &home.upstream.transport {
        Transport::Stdio { command, args, env, cwd } => stdio::start(home, command, args, env, cwd.as_deref())?,
        Transport::Http { url, headers, oauth } => {
            let endpoint = Endpoint::new(url, headers, *oauth).map_err(|why| home.unavailable(&why))?;
            Link::new(home, Wire::Http(Box::new(endpoint)))
        }
    };
    let greeted = timeout(START_TIME, link.greet()).await.unwrap_or_else(|_| {
        let words = if let Wire::Stdio(pipe) = &link.wire { link.note_last_words(pipe) } else { String::new() };
        let why = format!("did not answer within {} s.{words} Check that it is an MCP server.", START_TIME.as_secs());
        Err(home.error(Code::Timeout, &why))
    });
    match greeted {
        Ok(capabilities) => Ok((link, capabilities)),
        Err(error) => {
            link.close(None);
            Err(link.fault.get().map_or(error, |(_, why)| home.unavailable(why)))
        }
    }
}
