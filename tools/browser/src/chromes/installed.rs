//! The owner's browsers, as far as a client may know them: no command line, path or account name.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

const LISTED: usize = 100;
const LOCAL_STATE_BYTES: u64 = 8 << 20;
const COMMAND_LINE_BYTES: u64 = 64 << 10;

/// By the kernel's name for the process, which it cuts to 15 bytes.
const PROGRAMS: [(&str, &str); 7] = [
    ("chrome", "Chrome"),
    ("chrome-headless", "Chrome"),
    ("chromium", "Chromium"),
    ("chromium-browse", "Chromium"),
    ("headless_shell", "Chromium"),
    ("msedge", "Edge"),
    ("brave", "Brave"),
];

/// Each browser's folder among the user's settings, on Linux and on macOS.
const DATA_FOLDERS: [(&str, &str, &str); 4] = [
    ("Chrome", "google-chrome", "Google/Chrome"),
    ("Chromium", "chromium", "Chromium"),
    ("Edge", "microsoft-edge", "Microsoft Edge"),
    ("Brave", "BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser"),
];

pub struct Running {
    pub pid: u32,
    pub browser: &'static str,
    pub debug_port: Option<u16>,
}

/// This user's. Empty where there is no `/proc`.
pub fn running() -> Vec<Running> {
    let user = |folder: &Path| fs::metadata(folder).map(|folder| folder.uid()).ok();
    let me = user("/proc/self".as_ref());
    let browser = |folder: PathBuf| {
        let pid = folder.file_name()?.to_str()?.parse().ok().filter(|_| user(&folder) == me)?;
        let name = fs::read_to_string(folder.join("comm")).ok()?;
        let (_, browser) = PROGRAMS.iter().find(|(program, _)| *program == name.trim_end())?;
        let line = read(&folder.join("cmdline"), COMMAND_LINE_BYTES).filter(|line| !line.is_empty())?;
        switch(&line, "--type=").is_none().then(|| Running { pid, browser, debug_port: debug_port(&line) })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|it| browser(it.path())).take(LISTED).collect()
}

/// Chrome rewrites its command line, with spaces between the arguments. The last of a switch counts.
fn switch<'l>(line: &'l str, name: &str) -> Option<&'l str> {
    line.rsplit(['\0', ' ']).find_map(|word| word.strip_prefix(name))
}

fn debug_port(line: &str) -> Option<u16> {
    switch(line, "--remote-debugging-port=")?.parse().ok().filter(|port| *port != 0)
}

pub fn profiles() -> Vec<Value> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let chosen = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let settings = chosen.unwrap_or_else(|| home.join(".config"));
    let of_browser = |(browser, linux, macos): (&str, &str, &str)| {
        let folder = match cfg!(target_os = "macos") {
            true => home.join("Library/Application Support").join(macos),
            false => settings.join(linux),
        };
        profiles_in(browser, &read(&folder.join("Local State"), LOCAL_STATE_BYTES).unwrap_or_default())
    };
    DATA_FOLDERS.into_iter().flat_map(of_browser).take(LISTED).collect()
}

/// A profile's display name is often its account's, so only the folder's name is given.
fn profiles_in(browser: &str, local_state: &str) -> Vec<Value> {
    let state: Value = serde_json::from_str(local_state.trim_start_matches('\u{feff}')).unwrap_or_default();
    let last_used = state["profile"]["last_used"].as_str().unwrap_or("Default");
    let folders = state["profile"]["info_cache"].as_object().into_iter().flat_map(|profiles| profiles.keys());
    folders
        .map(|folder| json!({ "browser": browser, "profileName": folder, "lastUsed": folder == last_used }))
        .collect()
}

fn read(path: &Path, most: u64) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_debug_port_is_read_from_either_form_of_command_line() {
        assert_eq!(debug_port("chrome\0--remote-debugging-port=9222\0"), Some(9222));
        assert_eq!(debug_port("chrome --remote-debugging-port=1 --remote-debugging-port=9333 x"), Some(9333));
        for none in ["chrome", "chrome --remote-debugging-port=0", "chrome --remote-debugging-port=70000"] {
            assert_eq!(debug_port(none), None);
        }
    }

    #[test]
    fn a_damaged_list_of_profiles_is_empty() {
        for damaged in ["", "{", "[]", r#"{"profile":{"info_cache":3}}"#] {
            assert!(profiles_in("Chrome", damaged).is_empty());
        }
    }
}
