//! Running a command on a tab whose turn the caller holds.

use std::sync::Arc;

use superagent_core::{Call, Code, Output, Result, text};

use super::command::{Action, Command};
use super::{capture, device, evaluate, files, pointer, reading, tabs};
use crate::leases::{Bearer, Use};
use crate::{Browsers, Tab, Window, page};

pub async fn run_on(
    browsers: &Browsers,
    call: &Call,
    window: &Window,
    tab: &Arc<Tab>,
    command: Command,
) -> Result<Output> {
    let closes = matches!(command.action, Action::CloseTab);
    let leaves = matches!(command.action, Action::Navigate { .. } | Action::Travel { .. });
    // A connection can always get its own tab off a page that it may no longer see.
    if window.is_shared() || !(closes || leaves) {
        tab.check_url().await?;
    }
    if !command.is_observation() {
        tab.prepare_to_act();
    }
    let mut output = perform(browsers, call, window, tab, command.action).await?;
    if closes {
        return Ok(output);
    }
    if command.adds_screenshot {
        // The act is done, so a missing picture must not read as its failure.
        output = match capture::screenshot(tab, false, capture::Purpose::Reply).await {
            Ok(shot) => output.with_images(vec![shot.image]),
            Err(error) => followed_by(output, &format!("No screenshot: {}", error.message)),
        };
    }
    // The page may have moved on while it was read. Any other failure here is a tab that closed itself.
    match tab.check_url().await {
        Err(error) if error.code.is_refusal() || command.name.observes() => Err(error),
        _ => Ok(output.with("targetId", tab.id())),
    }
}

async fn perform(browsers: &Browsers, call: &Call, window: &Window, tab: &Arc<Tab>, action: Action) -> Result<Output> {
    let patience = call.patience();
    let text = match action {
        Action::ListTargets => return Ok(tabs::listing(&window.targets().await?)),
        Action::NewTab { url, lists } => tabs::furnish(window, tab, url.as_deref(), lists, patience).await?,
        Action::CloseTab => window.close_tab(tab.id()).await.map(|_| format!("Closed the tab {}.", tab.id()))?,
        Action::Activate => window.activate(tab.id()).await.map(|_| format!("The current tab is {}.", tab.id()))?,
        Action::Navigate { url, lists } => tabs::navigate(tab, &url, lists, patience).await?,
        Action::Travel { steps, lists } => tabs::travel(tab, steps, lists, patience).await?,
        Action::Snapshot(options) => page::snapshot(tab, &options).await?,
        Action::ReadPage { selector, span } => return reading::text(tab, selector, span).await,
        Action::ExtractLinks { pattern, span } => return reading::links(tab, pattern, span).await,
        Action::Evaluate { expression: Some(source), span, time } => {
            return evaluate::run(tab, &source, span, time, patience).await;
        }
        Action::Evaluate { expression: None, span, .. } => return evaluate::read_on(tab, span).await,
        Action::Screenshot { full_page, path: None } => {
            let shot = capture::screenshot(tab, full_page, capture::Purpose::Reply).await?;
            return Ok(Output::text(shot.caption).with_images(vec![shot.image]));
        }
        Action::Screenshot { full_page, path: Some(path) } => {
            let shot = capture::screenshot(tab, full_page, capture::Purpose::file(&path)).await?;
            tab.check_url().await?;
            return Ok(followed_by(files::store(browsers, call, &path, shot.image.bytes).await?, &shot.caption));
        }
        Action::Pdf { landscape, path } => {
            let bytes = capture::pdf(tab, landscape).await?;
            tab.check_url().await?;
            return files::store(browsers, call, &path, bytes).await;
        }
        Action::SaveDownload { path } => {
            let (name, stored) = tab.downloads()?.take(|bytes| files::store(browsers, call, &path, bytes)).await?;
            return Ok(followed_by(stored, &format!("The site called it {}.", text::quote(&name))));
        }
        Action::Console { after, pattern } => return Ok(reading::log(tab.console(after), after, pattern)),
        Action::Network { after, pattern } => return Ok(reading::log(tab.network(after), after, pattern)),
        Action::CheckForm { selector } => reading::form(tab, selector).await?,
        Action::GetCookies { span } => {
            // Cookies belong to no one tab, and a command on no tab is admitted only while none is claimed.
            let admitted = browsers.leases.admit(call, window, None, Bearer::default(), Use::Act).await;
            let _turn = admitted.map_err(|error| match error.code {
                Code::InvalidArguments => Code::UnsupportedOperation.because(
                    "Cookies are shared by all tabs, and some are claimed. Try again once the claims are released.",
                ),
                _ => error,
            })?;
            return reading::cookies(tab, window.is_shared(), span).await;
        }
        Action::MediaDevices => reading::media_devices(tab).await?,
        Action::Click(target) => page::click(tab, target, patience).await?,
        Action::Type(target, text) => page::type_text(tab, target, &text, patience).await?,
        Action::Select(target, values) => page::select(tab, target, &values, patience).await?,
        Action::PressKey(target, key) => page::press(tab, target, &key, patience).await?,
        Action::Scroll(target, (dx, dy)) => page::scroll(tab, target, dx, dy, patience).await?,
        Action::WaitFor(wanted, time) => page::wait_for(tab, wanted, time, patience).await?,
        Action::Verify { wanted, url, time } => return tabs::verify(tab, wanted, url, time, patience).await,
        Action::GetDialogs => tabs::dialog(tab),
        Action::HandleDialog { accept, text } => tabs::answer(tab, accept, text, patience).await?,
        Action::Upload(target, paths) => page::upload(tab, target, files::read(call, &paths).await?, patience).await?,
        Action::MoveCursor { to, smooth } => pointer::move_to(tab, to, smooth, patience).await?,
        Action::ShowCursor { visible, at } => pointer::show(tab, visible, at).await?,
        Action::GetCursor => pointer::describe(tab).await?,
        Action::Drag(source, to) => pointer::drag(tab, source, to, patience).await?,
        Action::Emulate(device) => device::emulate(tab, device).await?,
    };
    Ok(Output::text(text))
}

pub(super) fn followed_by(mut output: Output, line: &str) -> Output {
    match &mut output {
        Output::Content { text, .. } => *text = lines([text.as_str(), line]),
        _ => return output.with("note", line),
    }
    output
}

/// The parts that say something, one under the other.
pub(super) fn lines<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().map(str::trim_end).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
