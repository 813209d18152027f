//! Finding Chrome, and what it is started with.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;
use superagent_core::{Code, Result};
use tokio::process::Command;

const NAMES: [&str; 7] = [
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
const INHERITED: [&str; 4] = ["TMPDIR", "TZ", "LANG", "LANGUAGE"];
const INHERITED_FOR_DISPLAY: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"];

/// Chrome resolves no name itself, so the default context's proxy leads nowhere, and so does DNS
/// prefetch. The one way out is the proxy of a connection's context.
const CONFINING: [&str; 6] = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--proxy-server=http://nowhere.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
];
const QUIET: [&str; 22] = [
    "--no-first-run",
    "--no-default-browser-check",
    "--no-startup-window",
    "--no-pings",
    "--mute-audio",
    "--deny-permission-prompts",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-hang-monitor",
    "--disable-search-engine-choice-screen",
    "--disable-sync",
    "--metrics-recording-only",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-features=AutofillServerCommunication,DialMediaRouteProvider,HttpsUpgrades,MediaRouter,\
     OptimizationHints,PaintHolding,Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
];
/// Every tab behaves as if it were in front, and every page that is returned to is loaded anew.
const STEADY: [&str; 7] = [
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-ipc-flooding-protection",
    "--disable-renderer-backgrounding",
    "--force-color-profile=srgb",
    "--window-size=1280,900",
];

pub fn find() -> Result<PathBuf> {
    let missing = |what: &str| {
        Code::ProviderUnavailable
            .because(format!("{what}. The owner can install Chrome or Chromium, or name one in SUPERAGENT_CHROME."))
    };
    match env::var_os("SUPERAGENT_CHROME").filter(|named| !named.is_empty()) {
        Some(named) => locate(named.as_ref()).ok_or_else(|| missing("SUPERAGENT_CHROME names no program")),
        None => NAMES.iter().find_map(|name| locate(name.as_ref())).ok_or_else(|| missing("No Chrome is on PATH")),
    }
}

/// Relative folders of `PATH` are left out, since the gateway may run in a project that clients write to.
fn locate(name: &Path) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    env::split_paths(&tool_path()).map(|folder| folder.join(name)).filter(|path| path.is_absolute()).find(is_program)
}

pub fn tool_path() -> OsString {
    env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into())
}

pub fn build(program: &Path, scratch: &Path) -> std::io::Result<Command> {
    let profile = scratch.join("profile");
    std::fs::create_dir_all(profile.join("Default"))?;
    let preferences = json!({
        "net": { "network_prediction_options": 2 },
        "webrtc": { "ip_handling_policy": "disable_non_proxied_udp" },
        "alternate_error_pages": { "enabled": false },
        "credentials_enable_service": false,
        "safebrowsing": { "enabled": false },
    });
    std::fs::write(profile.join("Default/Preferences"), preferences.to_string())?;

    let inherited = |name: &'static str| Some((name, env::var_os(name)?));
    let mut command = Command::new(program);
    command.env_clear().envs(INHERITED.into_iter().filter_map(inherited)).env("PATH", tool_path()).env("HOME", scratch);
    if env::var("SUPERAGENT_CHROME_HEADED").is_ok_and(|value| value == "1" || value.eq_ignore_ascii_case("true")) {
        let authority = env::var_os("XAUTHORITY").or_else(|| Some(env::home_dir()?.join(".Xauthority").into()));
        command.envs(INHERITED_FOR_DISPLAY.into_iter().filter_map(inherited));
        command.envs(authority.map(|path| ("XAUTHORITY", path)));
    } else {
        command.args(["--headless", "--disable-gpu", "--hide-scrollbars"]);
    }
    // Chrome refuses to start its sandbox as root.
    if profile.metadata()?.uid() == 0 {
        command.arg("--no-sandbox");
    }
    let mut data_folder = OsString::from("--user-data-dir=");
    data_folder.push(&profile);
    command.args(CONFINING).args(QUIET).args(STEADY).arg("--remote-debugging-port=0").arg(data_folder);
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    Ok(command)
}
