//! What an upstream has done since the gateway started.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Stopped,
    /// It failed, and calls are refused until the next start is due.
    Backoff,
    Starting,
    Running,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    pub state: State,
    pub pid: Option<u32>,
    pub revision: Option<String>,
    /// Running processes or sessions. Only an interactive upstream has more than one.
    pub peers: usize,
    pub starts: u64,
    pub calls: u64,
    /// Calls that were lost, or got a protocol error.
    pub failures: u64,
    #[serde(serialize_with = "rounded")]
    pub mean_latency_ms: Option<f64>,
    #[serde(serialize_with = "rounded")]
    pub max_latency_ms: Option<f64>,
    pub last_error: Option<String>,
    /// The end of its standard error when it last failed. It may hold secrets, so it is for the owner alone.
    pub last_words: Option<String>,
}

fn rounded<S: serde::Serializer>(millis: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    millis.map(|millis| (millis * 100.0).round() / 100.0).serialize(serializer)
}

impl Stats {
    pub(crate) fn count_call(&mut self, took: Duration, error: Option<String>) {
        let (took, mean) = (took.as_secs_f64() * 1000.0, self.mean_latency_ms.unwrap_or_default());
        self.calls += 1;
        self.mean_latency_ms = Some(mean + (took - mean) / self.calls as f64);
        self.max_latency_ms = Some(took.max(self.max_latency_ms.unwrap_or_default()));
        if error.is_some() {
            self.failures += 1;
            self.last_error = error;
        }
    }
}
