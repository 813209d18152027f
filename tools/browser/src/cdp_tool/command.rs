//! A command whose arguments are checked and typed.

use std::time::Duration;

use superagent_core::{Capability, Code, Need, Object, Result, Route, Service, ToolError, text};
use url::Url;

use super::device::{Device, Orientation};
use super::names::{Name, check_keys};
use super::paging::Span;
use super::payload::{Payload, at_most_one, spot, typed};
use super::pointer::Destination;
use crate::page::{SnapshotOptions, Target, Wanted};

const MAX_UPLOADS: usize = 10;
const DEFAULT_LINKS: usize = 100;
const DEFAULT_CHARS: usize = 20_000;
const DEFAULT_WAIT_MS: u64 = 10_000;
const DEFAULT_VERIFY_MS: u64 = 1_000;
const MAX_WAIT_MS: u64 = 30_000;

pub struct Command {
    pub(super) name: Name,
    pub(super) action: Action,
    pub(super) adds_screenshot: bool,
    /// As the client gave them, for the owner to read.
    pub(super) arguments: Object,
    project_id: Option<String>,
}

pub(super) enum Action {
    ListTargets,
    NewTab { url: Option<String>, lists: bool },
    CloseTab,
    Activate,
    Navigate { url: String, lists: bool },
    Travel { steps: i64, lists: bool },
    Snapshot(SnapshotOptions),
    ReadPage { selector: Option<String>, span: Span },
    ExtractLinks { pattern: Option<String>, span: Span },
    Evaluate { expression: Option<String>, span: Span, time: Duration },
    Screenshot { full_page: bool, path: Option<String> },
    Pdf { landscape: bool, path: String },
    Console { after: u64, pattern: Option<String> },
    Network { after: u64, pattern: Option<String> },
    CheckForm { selector: Option<String> },
    GetCookies { span: Span },
    MediaDevices,
    Click(Target),
    Type(Target, String),
    Select(Target, Vec<String>),
    PressKey(Option<Target>, String),
    Scroll(Option<Target>, (f64, f64)),
    WaitFor(Wanted, Duration),
    Verify { wanted: Vec<Wanted>, url: Option<String>, time: Duration },
    GetDialogs,
    HandleDialog { accept: bool, text: Option<String> },
    Upload(Target, Vec<String>),
    SaveDownload { path: String },
    MoveCursor { to: Destination, smooth: bool },
    ShowCursor { visible: bool, at: Option<(f64, f64)> },
    GetCursor,
    Drag(Target, Destination),
    Emulate(Option<Device>),
}

impl Command {
    pub fn parse(name: &str, mut payload: Object) -> Result<Self> {
        let name = Name::parse(name)?;
        payload.retain(|_, value| !value.is_null());
        check_keys(name.as_str(), payload.keys(), name.keys())?;
        let given: Payload = typed(payload.clone())?;
        let (adds_screenshot, project_id) = (given.screenshot, given.project_id.clone().filter(|id| !id.is_empty()));
        Ok(Self { name, action: action(name, given)?, adds_screenshot, arguments: payload, project_id })
    }

    pub fn is_observation(&self) -> bool {
        self.name.observes() && self.output_path().is_none()
    }

    pub fn needs(&self) -> Vec<Need> {
        let capability = match self.action {
            Action::Upload(..) => Some(Capability::Read),
            _ => self.output_path().map(|_| Capability::Write),
        };
        let route = Route { project_id: self.project_id.clone(), ..Route::default() };
        let project = capability.map(|capability| Need::Project { route, capabilities: capability.into() });
        [Need::Service(Service::Browser)].into_iter().chain(project).collect()
    }

    /// For the audit log. A path or query may hold a token, so an address is cut down to its site.
    pub fn subject(&self) -> String {
        let detail = match &self.action {
            Action::Navigate { url, .. } | Action::NewTab { url: Some(url), .. } => Url::parse(url)
                .ok()
                .map(|url| url.origin())
                .filter(url::Origin::is_tuple)
                .map(|it| it.ascii_serialization()),
            Action::Upload(_, paths) => Some(paths.join(", ")),
            _ => self.output_path().map(str::to_owned),
        };
        let name = self.name.as_str();
        detail.map_or_else(|| name.to_owned(), |detail| format!("{name} {}", text::abridge(&detail, 300)))
    }

    pub(super) fn output_path(&self) -> Option<&str> {
        match &self.action {
            Action::Screenshot { path, .. } => path.as_deref(),
            Action::Pdf { path, .. } | Action::SaveDownload { path } => Some(path),
            _ => None,
        }
    }
}

fn action(name: Name, given: Payload) -> Result<Action> {
    let lacks =
        |what: &str| Code::InvalidArguments.because(format!("{} lacks an argument. Pass {what}.", name.as_str()));
    let no_element = || lacks("`index`, from a snapshot, or `selector`");
    let element = given.element()?;
    let shift = given.shift();
    let lists = given.auto_snapshot.unwrap_or(true);
    let time = |default| Duration::from_millis(given.timeout_ms.unwrap_or(default).min(MAX_WAIT_MS));
    let span = |limit: Option<usize>, default| Span { offset: given.offset, limit: limit.unwrap_or(default).max(1) };
    let path = given.output_path.clone().filter(|path| !path.is_empty());
    let wanted = [
        given.selector.clone().map(Wanted::Selector),
        given.text.clone().map(Wanted::Text),
        given.text_gone.clone().map(Wanted::TextGone),
    ];

    Ok(match name {
        Name::ListTargets => Action::ListTargets,
        Name::NewTab => Action::NewTab { url: given.url.filter(|url| !url.is_empty()), lists },
        Name::CloseTab => Action::CloseTab,
        Name::Activate => Action::Activate,
        Name::Navigate => Action::Navigate { url: given.url.ok_or_else(|| lacks("`url`"))?, lists },
        Name::GoBack => Action::Travel { steps: -1, lists },
        Name::GoForward => Action::Travel { steps: 1, lists },
        Name::Reload => Action::Travel { steps: 0, lists },
        Name::Snapshot => {
            let Payload { diff, compact, offset, max_elements, pattern, .. } = given;
            Action::Snapshot(SnapshotOptions { diff, compact, offset, max_elements, pattern })
        }
        Name::ReadPage => Action::ReadPage { span: span(given.max_chars, DEFAULT_CHARS), selector: given.selector },
        Name::ExtractLinks => {
            Action::ExtractLinks { span: span(given.max_links, DEFAULT_LINKS), pattern: given.pattern }
        }
        Name::Evaluate if given.expression.is_none() && given.offset == 0 => return Err(lacks("`expression`")),
        Name::Evaluate => Action::Evaluate {
            span: span(given.max_chars, DEFAULT_CHARS),
            time: time(DEFAULT_WAIT_MS),
            expression: given.expression,
        },
        Name::Screenshot => Action::Screenshot { full_page: given.full_page, path },
        Name::Pdf => Action::Pdf {
            landscape: given.orientation == Some(Orientation::Landscape),
            path: path.ok_or_else(|| lacks("`outputPath`"))?,
        },
        Name::Console => Action::Console { after: given.after, pattern: given.pattern },
        Name::Network => Action::Network { after: given.after, pattern: given.pattern },
        Name::CheckForm => Action::CheckForm { selector: given.selector },
        Name::GetCookies => Action::GetCookies { span: span(None, usize::MAX) },
        Name::InspectMediaDevices => Action::MediaDevices,
        Name::Click => Action::Click(element.ok_or_else(no_element)?),
        Name::Type => Action::Type(element.ok_or_else(no_element)?, given.text.ok_or_else(|| lacks("`text`"))?),
        Name::Select => {
            let values: Vec<_> = given.values.into_iter().chain(given.value).collect();
            if values.is_empty() {
                return Err(lacks("`values`"));
            }
            Action::Select(element.ok_or_else(no_element)?, values)
        }
        Name::PressKey => Action::PressKey(element, given.key.ok_or_else(|| lacks("`key`"))?),
        Name::Scroll if element.is_none() && shift.is_none() => {
            return Err(lacks("`dy` or `dx`, or an element to bring into view"));
        }
        Name::Scroll => Action::Scroll(element, shift.unwrap_or_default()),
        Name::WaitFor => {
            let wanted = at_most_one(wanted, "`selector`, `text` and `textGone`")?;
            Action::WaitFor(wanted.ok_or_else(|| lacks("`selector`, `text` or `textGone`"))?, time(DEFAULT_WAIT_MS))
        }
        Name::VerifyAction => Action::Verify {
            wanted: wanted.into_iter().flatten().collect(),
            time: time(DEFAULT_VERIFY_MS),
            url: given.url,
        },
        Name::GetDialogs => Action::GetDialogs,
        Name::HandleDialog => Action::HandleDialog { accept: given.accept.unwrap_or(true), text: given.prompt_text },
        Name::UploadFile => {
            let paths: Vec<_> = given.files.into_iter().chain(given.file_path).collect();
            if !(1..=MAX_UPLOADS).contains(&paths.len()) {
                return Err(wrong_count(paths.len()));
            }
            Action::Upload(element.unwrap_or_else(|| Target::Selector("input[type=file]".to_owned())), paths)
        }
        // The site chooses a download's name, and must not choose which of a project's files is replaced.
        Name::SaveDownload => Action::SaveDownload { path: path.ok_or_else(|| lacks("`outputPath`"))? },
        Name::MoveCursor => {
            let to =
                Destination::of(element, shift)?.ok_or_else(|| lacks("`x` and `y`, `dx` and `dy`, or an element"))?;
            Action::MoveCursor { to, smooth: given.smooth }
        }
        Name::ShowCursor => Action::ShowCursor { visible: true, at: given.x.zip(given.y) },
        Name::HideCursor => Action::ShowCursor { visible: false, at: None },
        Name::GetCursor => Action::GetCursor,
        Name::DragAndDrop => {
            let source = given.source.as_ref().map(spot).transpose()?;
            let source = at_most_one([source, element], "`source`, `index`, `selector` and a point")?;
            let to = Destination::of(given.target.as_ref().map(spot).transpose()?, shift)?;
            Action::Drag(
                source.ok_or_else(|| lacks("`source`"))?,
                to.ok_or_else(|| lacks("`target`, or `dx` and `dy`"))?,
            )
        }
        Name::EmulateDevice => Action::Emulate(Device::of(&given)?),
    })
}

fn wrong_count(files: usize) -> ToolError {
    Code::InvalidArguments.because(format!("upload_file was given {files} files. Pass 1 to {MAX_UPLOADS} in `files`."))
}
