//! Tools about browsers as programs: which ones run, their profiles, and starting and closing our own.

mod installed;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superagent_core::{Call, Code, Effect, Entry, Need, Object, Output, Result, Service, Spec, Tool};
use superagent_host::blocking;

use crate::Browsers;
use crate::cdp_tool::{self, Command};
use crate::leases::{Bearer, Use};

pub fn tools<S: AsRef<Browsers> + Sync>() -> Vec<Entry<S>> {
    vec![
        Entry::of::<ListRunningChrome>(),
        Entry::of::<ListChromeProfiles>(),
        Entry::of::<LaunchChrome>(),
        Entry::of::<CloseChromeProfile>(),
        Entry::of::<CloseChromeWindow>(),
    ]
}

pub(crate) fn attachable_ports(call: &Call) -> &[u16] {
    call.standing().service(&Service::Browser).map(|grant| &grant.debug_ports[..]).unwrap_or_default()
}

fn browser_grant() -> Vec<Need> {
    vec![Need::Service(Service::Browser)]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRunningChrome {}

impl Tool for ListRunningChrome {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_list_running_chrome",
        "List the Chrome browsers that are running, with the debug ports that you may attach to.",
    )
    .keywords("chromium edge brave processes");

    fn needs(&self) -> Vec<Need> {
        browser_grant()
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        let launched = browsers.launched();
        let mut running = blocking(|| Ok(installed::running())).await?;
        running.retain(|chrome| launched.iter().all(|ours| ours.pid != chrome.pid));
        let may_attach = |port: &u16| call.standing().is_owner() || attachable_ports(call).contains(port);
        let others = running.iter().map(|chrome| {
            let port = chrome.debug_port.filter(may_attach);
            json!({ "pid": chrome.pid, "browser": chrome.browser, "managed": false, "debugPort": port })
        });
        let ours = launched.iter().map(|chrome| json!({ "pid": chrome.pid, "managed": true }));
        Ok(json!({ "browsers": ours.chain(others).collect::<Vec<_>>() }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListChromeProfiles {}

impl Tool for ListChromeProfiles {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_list_chrome_profiles",
        "List the owner's Chrome profiles by folder name.\nOnly the owner can open one and let you attach to it.",
    )
    .keywords("chromium edge brave user data");

    fn needs(&self) -> Vec<Need> {
        browser_grant()
    }

    async fn run(self, _: &Browsers, _: &Call) -> Result<Output> {
        Ok(json!({ "profiles": blocking(|| Ok(installed::profiles())).await? }).into())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct LaunchChrome {
    /// Opened in a new tab.
    url: Option<String>,
    /// Only say whether the browser is running.
    #[serde(default)]
    dry_run: bool,
    #[schemars(skip)]
    profile_name: Option<String>,
    // The predecessor's switches for what is always so here.
    #[schemars(skip)]
    #[serde(rename = "isolated")]
    _isolated: Option<bool>,
    #[schemars(skip)]
    #[serde(rename = "managedCdp")]
    _managed_cdp: Option<bool>,
}

impl Tool for LaunchChrome {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_launch_chrome",
        "Start this connection's own browser, with an empty profile.\nThe other browser tools start it too, on first use.",
    )
    .keywords("chromium open")
    .example(r#"{"url":"https://example.com","dryRun":true}"#);

    fn needs(&self) -> Vec<Need> {
        browser_grant()
    }

    async fn rehearse(&self, _: &Browsers, _: &Call) -> Result<Option<String>> {
        own_profile(self.profile_name.as_deref()).map(|()| None)
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        own_profile(self.profile_name.as_deref())?;
        if self.dry_run {
            let is_running = browsers.open_window(&call.standing().connection).await.is_some();
            return Ok(Output::text(if is_running {
                "The browser is running."
            } else {
                "The browser is not running."
            }));
        }
        let navigate = |url| Command::parse("navigate", Object::from_iter([("url".to_owned(), Value::String(url))]));
        let navigate = self.url.map(navigate).transpose()?;
        let window = browsers.window(call, None).await?;
        let Some(navigate) = navigate else {
            let tab = window.tab(None).await?;
            return Ok(Output::text(format!("The browser is running. Tab: {}", tab.id())).with("targetId", tab.id()));
        };
        let tab = window.new_tab().await?;
        let mut opened = cdp_tool::run_on(browsers, call, &window, &tab, navigate).await;
        match &mut opened {
            Ok(Output::Content { text, .. }) => *text = format!("The browser is running. Tab: {}\n{text}", tab.id()),
            Ok(_) => {}
            Err(_) => drop(window.close_tab(tab.id()).await),
        }
        Ok(opened?.with("targetId", tab.id()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CloseChromeProfile {
    /// Only Default, which is this connection's own.
    profile_name: Option<String>,
}

impl Tool for CloseChromeProfile {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_close_chrome_profile",
        "Close this connection's own browser, and discard its tabs and cookies.\nThe owner's Chrome is never closed.",
    )
    .keywords("chromium quit reset");

    fn needs(&self) -> Vec<Need> {
        browser_grant()
    }

    async fn rehearse(&self, browsers: &Browsers, call: &Call) -> Result<Option<String>> {
        own_profile(self.profile_name.as_deref())?;
        if let Some(window) = browsers.open_window(&call.standing().connection).await
            && browsers.leases.any_claims(&window).await?
        {
            return Err(Code::CapabilityDenied
                .because("An agent has a claim on one of the tabs. Release it, or wait until it expires."));
        }
        Ok(None)
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        self.rehearse(browsers, call).await?;
        let was_open = browsers.close_own(&call.standing().connection).await;
        Ok(Output::text(if was_open { "Closed this connection's own browser." } else { "The browser is not running." }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CloseChromeWindow {
    /// Close only the one tab whose title has this, in any letter case. Default: the whole browser.
    title_substring: Option<String>,
}

impl Tool for CloseChromeWindow {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Dangerous,
        "superagent_close_chrome_window",
        "Close a tab of this connection's own browser by its title, or all of them.\nThe owner's Chrome is never closed.",
    )
    .keywords("chromium quit");

    fn needs(&self) -> Vec<Need> {
        browser_grant()
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        let Some(part) = self.title_substring.map(|part| part.to_lowercase()) else {
            return CloseChromeProfile { profile_name: None }.run(browsers, call).await;
        };
        let no_match =
            || Code::NoMatch.because("No tab of yours has that in its title. list_targets gives the titles.");
        let window = browsers.open_window(&call.standing().connection).await.ok_or_else(no_match)?;
        let mut pages = window.targets().await?;
        pages.retain(|page| page.title.to_lowercase().contains(&part));
        let page = match &pages[..] {
            [page] => page,
            [] => return Err(no_match()),
            _ => return Err(Code::AmbiguousMatch.because("Several tabs have that in their titles. Give more of one.")),
        };
        let _turn = browsers.leases.admit(call, &window, Some(&page.id), Bearer::default(), Use::Act).await?;
        window.close_tab(&page.id).await?;
        Ok(Output::text(format!("Closed the tab {}.", page.id)))
    }
}

fn own_profile(name: Option<&str>) -> Result<()> {
    if name.is_none_or(|name| name.trim().eq_ignore_ascii_case("default")) {
        return Ok(());
    }
    Err(Code::UnsupportedOperation.because(
        "The owner's profiles are not opened or closed from here. Leave `profileName` out for this connection's own browser.",
    ))
}
