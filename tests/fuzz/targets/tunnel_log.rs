//! A log quotes what strangers send, so no line may panic, or give an origin outside Cloudflare's domain.

#![no_main]

use signs::Sign;
use status::{Cause, Problem};

#[path = "../../../tunnels/src/signs.rs"]
mod signs;
#[path = "../../../tunnels/src/status.rs"]
mod status;

libfuzzer_sys::fuzz_target!(|line: &str| {
    signs::has_polled(line);
    for other in [signs::in_tunnel_client(line), signs::in_cloudflared(line, false)] {
        assert!(!matches!(other, Some(Sign::Origin(_))));
    }
    if let Some(Sign::Origin(origin)) = signs::in_cloudflared(line, true) {
        let name = origin.strip_prefix("https://").and_then(|host| host.strip_suffix(".trycloudflare.com")).unwrap();
        assert!(name != "api" && !name.contains(['/', '.', '@', ':', '?', '#', '\\', ' ']), "{origin}");
    }
});
