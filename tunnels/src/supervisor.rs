//! Keeping one tunnel up for as long as its gateway is there.

use std::io::Write;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::child::{Child, Event};
use crate::provider::Probe;
use crate::signs::{Sign, words_of};
use crate::{BoundedLog, Cause, Folder, Problem, Provider, State, Status};

/// How long the tunnel, and so its URL, is kept for a gateway that may be restarting.
const GATEWAY_GRACE: Duration = Duration::from_secs(60);

const WATCH_PERIOD: Duration = Duration::from_millis(100);
const READY_PROBE_PERIOD: Duration = Duration::from_secs(2);
/// OpenAI's first poll alone may take 30 s.
const CONNECT_TIME: Duration = Duration::from_secs(120);
/// A run this long resets the backoff.
const STEADY_TIME: Duration = Duration::from_secs(60);
/// A tunnel that has never been ready is given up after this many crashes, while its owner is watching.
const FIRST_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Ours,
    Absent,
    /// Another program has the port, and the tunnel would make it public.
    Stranger,
}

#[async_trait]
pub trait Gateway: Send + Sync {
    async fn presence(&self) -> Presence;

    /// Has it read the status again, and returns once it has.
    async fn refresh(&self);
}

/// Runs until it is stopped or gives up. Its status then says why.
pub async fn supervise(
    provider: &dyn Provider,
    folder: &Folder,
    gateway: &dyn Gateway,
    stop: &CancellationToken,
) -> Result<(), Problem> {
    let _claim = folder.claim().await?;
    let (identity, pid) = (provider.identity(), std::process::id());
    let status = Status {
        state: State::Starting,
        port: folder.port,
        identity,
        pid,
        tunnel_pid: None,
        restarts: 0,
        problem: None,
    };
    let mut supervisor =
        Supervisor { provider, folder, gateway, log: folder.log(), status, child: None, was_ready: false };

    let problem = tokio::select! {
        problem = supervisor.keep_up() => Some(problem),
        problem = watch(gateway) => Some(problem),
        () = stop_requested(folder, stop) => None,
    };
    if let Some(child) = supervisor.child.take() {
        child.end(problem.is_none()).await;
    }
    supervisor.status.tunnel_pid = None;
    supervisor.enter(State::Stopped, problem.clone());
    gateway.refresh().await;
    problem.map_or(Ok(()), Err)
}

async fn stop_requested(folder: &Folder, stop: &CancellationToken) {
    while !stop.is_cancelled() && !folder.is_asked_to_stop() {
        sleep(WATCH_PERIOD).await;
    }
}

/// Returns when the tunnel must end.
async fn watch(gateway: &dyn Gateway) -> Problem {
    let mut last_seen = Instant::now();
    loop {
        match gateway.presence().await {
            Presence::Ours => last_seen = Instant::now(),
            Presence::Stranger => {
                return Cause::PortTaken.because("Another program took the port, so the tunnel was ended.");
            }
            Presence::Absent if last_seen.elapsed() >= GATEWAY_GRACE => {
                return Cause::GatewayGone
                    .because(format!("No gateway ran for {} s, so the tunnel was ended.", GATEWAY_GRACE.as_secs()));
            }
            Presence::Absent => {}
        }
        sleep(WATCH_PERIOD).await;
    }
}

/// The wait after `earlier` failures in a row.
fn backoff(cause: Cause, earlier: u32) -> Duration {
    let (first, longest) = match cause {
        Cause::RateLimited => (Duration::from_secs(60), Duration::from_secs(15 * 60)),
        _ => (Duration::from_millis(500), Duration::from_secs(30)),
    };
    first.saturating_mul(2_u32.saturating_pow(earlier)).min(longest)
}

struct Supervisor<'a> {
    provider: &'a dyn Provider,
    folder: &'a Folder,
    gateway: &'a dyn Gateway,
    log: BoundedLog,
    status: Status,
    child: Option<Child>,
    was_ready: bool,
}

impl Supervisor<'_> {
    /// Returns only to give up.
    async fn keep_up(&mut self) -> Problem {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let Err(problem) = self.run_once().await;
            if let Some(child) = self.child.take() {
                child.end(false).await;
            }
            if !self.was_ready && (problem.code != Cause::TunnelCrashed || failures + 1 >= FIRST_ATTEMPTS) {
                return problem;
            }
            if started.elapsed() >= STEADY_TIME {
                failures = 0;
            }
            let wait = backoff(problem.code, failures);
            // A quick tunnel's name is gone with its process.
            (self.status.identity, self.status.tunnel_pid) = (self.provider.identity(), None);
            self.enter(
                if problem.code == Cause::RateLimited { State::RateLimited } else { State::Restarting },
                Some(problem),
            );
            sleep(wait).await;
            failures += 1;
            self.status.restarts += 1;
        }
    }

    async fn run_once(&mut self) -> Result<std::convert::Infallible, Problem> {
        let (provider, name, probe) = (self.provider, self.provider.program().name, Probe::new()?);
        let (program, invocation) = (provider.program().find()?, provider.prepare(self.folder)?);
        self.enter(State::Starting, None);
        self.gateway.refresh().await;
        self.status.tunnel_pid = self.child.insert(Child::spawn(&program, invocation)?).id();
        self.publish();

        let (started, mut next_probe) = (Instant::now(), Instant::now());
        let (mut metrics, mut last_words) = (None, String::new());
        while let Some(child) = &mut self.child {
            let event = if Instant::now() < next_probe {
                tokio::time::timeout_at(next_probe, child.next()).await.ok()
            } else {
                None
            };
            match event.transpose()? {
                Some(Event::Line(line)) => {
                    let line =
                        provider.secrets().into_iter().fold(line, |line, secret| line.replace(secret, "[secret]"));
                    let _ = self.log.write_all(format!("{line}\n").as_bytes());
                    match provider.read(&line) {
                        Some(Sign::Metrics(address)) => metrics = metrics.or(Some(address)),
                        Some(Sign::Origin(origin)) if self.status.identity.origin.is_none() => {
                            self.take_up(origin).await
                        }
                        // Once it is connected, its log also quotes what strangers send.
                        Some(Sign::Failed(problem)) if self.status.state == State::Starting => return Err(problem),
                        _ => last_words = line,
                    }
                }
                Some(Event::Ended(status)) => {
                    let said: String = words_of(&last_words).chars().take(300).collect();
                    return Err(Cause::TunnelCrashed.because(format!("{name} ended ({status}). It last said: {said}")));
                }
                None => {
                    let is_named = self.status.identity.origin.is_some() || self.status.identity.tunnel_id.is_some();
                    match (self.status.state, is_named && provider.is_ready(self.folder, metrics, &probe).await) {
                        (State::Starting, false) if started.elapsed() >= CONNECT_TIME => {
                            return Err(Cause::Timeout
                                .because(format!("{name} did not connect within {} s.", CONNECT_TIME.as_secs())));
                        }
                        (State::Starting | State::Reconnecting, true) => self.enter(State::Ready, None),
                        // It reconnects by itself, and a restart would lose a quick tunnel's name.
                        (State::Ready, false) => self.enter(State::Reconnecting, None),
                        _ => {}
                    }
                    next_probe = Instant::now()
                        + if self.status.state == State::Starting { WATCH_PERIOD } else { READY_PROBE_PERIOD };
                }
            }
        }
        Err(Cause::TunnelCrashed.because(format!("{name} is gone.")))
    }

    /// The gateway answers to the name before anyone is told that the tunnel is ready.
    async fn take_up(&mut self, origin: String) {
        self.status.identity.origin = Some(origin);
        self.publish();
        self.gateway.refresh().await;
    }

    fn enter(&mut self, state: State, problem: Option<Problem>) {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let note = serde_json::json!({ "time": now, "supervisor": state, "message": problem.as_ref().map(|problem| &problem.message) });
        let _ = self.log.write_all(format!("{note}\n").as_bytes());
        self.was_ready |= state == State::Ready;
        (self.status.state, self.status.problem) = (state, problem);
        self.publish();
    }

    /// A full disk is no reason to take a working tunnel down.
    fn publish(&self) {
        let _ = serde_json::to_vec(&self.status).map(|status| self.folder.write("status.json", &status));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out_far_longer_than_a_crash() {
        let waits = |cause| [0, 1, 2, 99].map(|earlier| backoff(cause, earlier).as_secs_f32());
        assert_eq!(
            [waits(Cause::TunnelCrashed), waits(Cause::RateLimited)],
            [[0.5, 1.0, 2.0, 30.0], [60.0, 120.0, 240.0, 900.0]]
        );
    }

    /// Is there only in one second of its first minute.
    struct Restarting(Instant);

    #[async_trait]
    impl Gateway for Restarting {
        async fn presence(&self) -> Presence {
            if self.0.elapsed().as_secs() == 59 { Presence::Ours } else { Presence::Absent }
        }

        async fn refresh(&self) {}
    }

    #[tokio::test(start_paused = true)]
    async fn the_tunnel_ends_a_minute_after_the_gateway_was_last_seen() {
        let gateway = Restarting(Instant::now());
        assert_eq!((watch(&gateway).await.code, gateway.0.elapsed().as_secs()), (Cause::GatewayGone, 119));
    }
}
