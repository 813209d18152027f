//! Reading what the providers' programs print.

use std::net::SocketAddr;

use crate::{Cause, Problem};

#[derive(Debug, PartialEq, Eq)]
pub enum Sign {
    /// The public origin that the service picked.
    Origin(String),
    Metrics(SocketAddr),
    /// This run is of no use, whether or not the program ends by itself.
    Failed(Problem),
}

pub(crate) fn in_cloudflared(line: &str, is_quick: bool) -> Option<Sign> {
    let text = words_of(line);
    if let Some((_, rest)) = text.split_once("Starting metrics server on ") {
        return rest.split_once("/metrics")?.0.parse().ok().map(Sign::Metrics);
    }
    if text.contains("429 Too Many Requests") || text.contains("error code: 1015") {
        let advice = "Cloudflare is rate limiting quick tunnels from this address. Wait a few minutes, or use a token or named tunnel.";
        return is_quick.then(|| Sign::Failed(Cause::RateLimited.because(advice)));
    }
    if !is_quick {
        let refused = ["token is not valid", "Invalid tunnel secret"].iter().any(|sign| text.contains(sign));
        return refused.then(|| {
            Sign::Failed(
                Cause::Unauthorized.because("Cloudflare refused the tunnel's token or credentials. Copy them again."),
            )
        });
    }
    // The banner is a box. Other lines name Cloudflare's own hosts under the same domain.
    let origin = text.trim().strip_prefix('|')?.strip_suffix('|')?.trim();
    let name = origin.strip_prefix("https://")?.strip_suffix(".trycloudflare.com")?;
    let is_label = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_label && !name.eq_ignore_ascii_case("api")).then(|| Sign::Origin(origin.to_ascii_lowercase()))
}

pub(crate) fn in_tunnel_client(line: &str) -> Option<Sign> {
    let text = words_of(line).to_ascii_lowercase();
    let mut words = text.split([' ', ':', '=', '(', ')', ',']).filter(|_| text.contains("poll"));
    let problem = words.find_map(|word| match word {
        "401" | "403" => Some(Cause::Unauthorized.because(
            "OpenAI refused the API key. It needs the permissions Tunnels Read and Use, in the tunnel's organization.",
        )),
        "429" => Some(Cause::RateLimited.because("OpenAI is rate limiting this tunnel. Wait a few minutes.")),
        _ => None,
    });
    problem.map(Sign::Failed)
}

pub(crate) fn has_polled(metrics: &str) -> bool {
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    let values = samples.filter_map(|line| line.split_once("commands_poll_last_successful_timestamp_seconds"));
    values
        .filter_map(|(_, rest)| rest.rsplit('}').next()?.split_whitespace().next()?.parse::<f64>().ok())
        .any(|seconds| seconds > 0.0)
}

/// A line of JSON as its text fields in a row, without its time, whose digits could pass for a status.
pub(crate) fn words_of(line: &str) -> String {
    let Ok(fields) = serde_json::from_str::<serde_json::Map<_, _>>(line) else { return line.to_owned() };
    let told = fields.iter().filter(|(name, _)| !["time", "level"].contains(&name.as_str()));
    told.map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect::<Vec<_>>().join(" ")
}
