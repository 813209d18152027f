//! `chrome_cdp` and its read-only twin: one command a call, on one tab.

mod capture;
mod command;
mod device;
mod evaluate;
mod files;
mod names;
mod paging;
mod payload;
mod pointer;
mod reading;
mod request;
mod run;
mod tabs;
mod world;

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use superagent_core::{Call, Effect, Entry, Need, Object, Output, Result, Spec, Tool, ToolError};

pub use command::Command;
use request::Request;
pub use run::run_on;

use crate::Browsers;

pub fn tools<S: AsRef<Browsers> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<ChromeCdp<false>>(), Entry::of::<ChromeCdp<true>>()]
}

const FULL: Spec = Spec::new(
    Effect::Dangerous,
    "superagent_chrome_cdp",
    "Drive a Chrome browser: open web pages, read them, click, type and take screenshots.\n\
     `navigate` and `snapshot` number the page's elements; pass a number as `index`, or a CSS `selector`. \
     Arguments go in `payload` or at top level. With no `targetId`, a command uses the current tab.\n\
     Tabs: list_targets, new_tab(url), navigate(url), go_back, go_forward, reload, activate, close_tab.\n\
     Read: snapshot(diff, pattern, offset), read_page, extract_links, evaluate(expression), screenshot(fullPage, \
     outputPath), pdf(outputPath), console(after), network(after), check_form, get_cookies, inspect_media_devices.\n\
     Act: click, type(text), select(values), press_key(key), scroll(dx, dy), wait_for(selector, text or textGone), \
     verify_action(selector, text, url), get_dialogs, handle_dialog(accept, promptText), upload_file(files), \
     save_download(outputPath).\n\
     Pointer: move_cursor(x, y), drag_and_drop(source, target), show_cursor, hide_cursor, get_cursor.\n\
     Device: emulate_device(preset, or width and height).\n\
     Leases: claim_target, heartbeat_session, release_target, recover_session, recover_target, list_sessions, \
     coordinator_status.",
)
.keywords("chromium devtools website tab form login automation javascript playwright puppeteer")
.example(r#"{"command":"list_targets"}"#);

const OBSERVE: Spec = Spec::new(
    Effect::Safe,
    "superagent_chrome_cdp_observe",
    "Look at a Chrome tab that is already open, without changing it.\n\
     The commands of superagent_chrome_cdp that only read: list_targets, snapshot, read_page, extract_links, \
     screenshot, console, network, wait_for, verify_action, check_form, get_dialogs, get_cursor.",
)
.keywords("browser chromium devtools inspect watch read-only")
.example(r#"{"command":"list_targets"}"#);

#[derive(Deserialize)]
#[serde(try_from = "Object")]
struct ChromeCdp<const ONLY_OBSERVES: bool>(Request);

impl<const ONLY_OBSERVES: bool> TryFrom<Object> for ChromeCdp<ONLY_OBSERVES> {
    type Error = String;

    fn try_from(arguments: Object) -> Result<Self, String> {
        // Whoever parses arguments adds the code and the last full stop.
        let bare = |error: ToolError| error.message.trim_end_matches('.').to_owned();
        Request::parse(arguments, ONLY_OBSERVES).map(Self).map_err(bare)
    }
}

impl<const ONLY_OBSERVES: bool> JsonSchema for ChromeCdp<ONLY_OBSERVES> {
    fn schema_name() -> Cow<'static, str> {
        Self::SPEC.name.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        request::schema(generator, ONLY_OBSERVES)
    }
}

impl<const ONLY_OBSERVES: bool> Tool for ChromeCdp<ONLY_OBSERVES> {
    type Context = Browsers;

    const SPEC: Spec = if ONLY_OBSERVES { OBSERVE } else { FULL };

    fn needs(&self) -> Vec<Need> {
        self.0.needs()
    }

    fn subject(&self) -> String {
        self.0.subject()
    }

    async fn rehearse(&self, _: &Browsers, call: &Call) -> Result<Option<String>> {
        self.0.rehearse(call).await.map(Some)
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        self.0.run(browsers, call, ONLY_OBSERVES).await
    }
}
