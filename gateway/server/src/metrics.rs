//! This process's figures, in Prometheus's text format. They name no client, project or tool.

use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use superagent_core::Code;

use crate::{Gateway, VERSION, now};

const OUTCOMES: [&str; 3] = ["ok", "refused", "failed"];
const BOUNDS: [f64; 10] = [0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 45.0, f64::INFINITY];

#[derive(Default)]
pub(crate) struct Metrics {
    outcomes: [AtomicU64; OUTCOMES.len()],
    /// Each counts the calls above the bound before it.
    buckets: [AtomicU64; BOUNDS.len()],
    microseconds: AtomicU64,
}

impl Metrics {
    pub fn count(&self, result: Result<(), Code>, took: Duration) {
        let outcome = result.map_or_else(|code| if code.is_refusal() { 1 } else { 2 }, |()| 0);
        self.outcomes[outcome].fetch_add(1, Relaxed);
        self.buckets[BOUNDS.partition_point(|bound| *bound < took.as_secs_f64())].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(took.as_micros() as u64, Relaxed);
    }
}

impl Gateway {
    pub(crate) async fn exposition(&self) -> superagent_store::Result<String> {
        let (policy, metrics, mut text) = (self.policy().await?, &self.metrics, String::new());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let _ = writeln!(text, "# HELP superagent_{name} {help}\n# TYPE superagent_{name} {kind}");
            text.extend(samples.iter().map(|(suffix, value)| format!("superagent_{name}{suffix} {value}\n")));
        };
        let outcomes = OUTCOMES.iter().zip(&metrics.outcomes);
        let outcomes =
            outcomes.map(|(outcome, count)| (format!("{{outcome=\"{outcome}\"}}"), count.load(Relaxed) as f64));
        family("calls_total", "counter", "Clients' calls that have ended.", outcomes.collect());

        let (mut count, mut durations) = (0.0, Vec::new());
        for (bound, calls) in BOUNDS.iter().zip(&metrics.buckets) {
            count += calls.load(Relaxed) as f64;
            durations.push((format!("_bucket{{le=\"{}\"}}", bound.to_string().replace("inf", "+Inf")), count));
        }
        durations.extend([("_sum".into(), metrics.microseconds.load(Relaxed) as f64 / 1e6), ("_count".into(), count)]);
        family("call_duration_seconds", "histogram", "How long clients' calls took.", durations);

        for (name, help, value) in [
            ("calls_running", "Calls that are running.", self.in_flight.total()),
            ("approvals_waiting", "Calls that wait for the owner.", self.store.pending_approvals(now()).await?.len()),
            (
                "connections",
                "Connections that are not revoked.",
                policy.clients().filter(|it| it.revoked_at.is_none()).count(),
            ),
            ("projects", "Registered projects.", policy.projects.len()),
            ("paused", "Whether remote connections are paused.", policy.is_paused.into()),
        ] {
            family(name, "gauge", help, vec![(String::new(), value as f64)]);
        }
        family("build_info", "gauge", "The release.", vec![(format!("{{version=\"{VERSION}\"}}"), 1.0)]);
        Ok(text)
    }
}
