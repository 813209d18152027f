//! What each command is called, and which keys it takes.

use strum::{EnumIter, EnumString, IntoEnumIterator, IntoStaticStr};
use superagent_core::{Code, Result, text};

use crate::leases;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Name {
    ListTargets,
    NewTab,
    CloseTab,
    Activate,
    Navigate,
    GoBack,
    GoForward,
    Reload,
    Snapshot,
    ReadPage,
    ExtractLinks,
    Evaluate,
    Screenshot,
    Pdf,
    Console,
    Network,
    CheckForm,
    GetCookies,
    InspectMediaDevices,
    Click,
    Type,
    Select,
    PressKey,
    Scroll,
    WaitFor,
    VerifyAction,
    GetDialogs,
    HandleDialog,
    UploadFile,
    SaveDownload,
    MoveCursor,
    ShowCursor,
    HideCursor,
    GetCursor,
    DragAndDrop,
    EmulateDevice,
}

const ALIASES: [(&str, Name); 9] = [
    ("media_devices", Name::InspectMediaDevices),
    ("select_option", Name::Select),
    ("move_mouse", Name::MoveCursor),
    ("hover", Name::MoveCursor),
    ("drag", Name::DragAndDrop),
    ("drag_drop", Name::DragAndDrop),
    ("set_device", Name::EmulateDevice),
    ("set_viewport", Name::EmulateDevice),
    ("emulate_viewport", Name::EmulateDevice),
];

/// The keys that say where a command runs and for whom. Every command takes them.
pub const COMMON_KEYS: [&str; 6] = ["targetId", "debug_port", "agentId", "sessionToken", "queue_wait_ms", "priority"];

impl Name {
    pub fn parse(word: &str) -> Result<Self> {
        let alias = || ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(word)).map(|(_, name)| *name);
        word.parse().ok().or_else(alias).ok_or_else(|| {
            let known = Self::iter().map(Self::as_str).chain(ALIASES.map(|(alias, _)| alias));
            let hint = text::suggestion(text::nearest(word, known.chain(leases::COMMANDS.iter().copied())));
            let word = text::quote(word);
            Code::InvalidArguments
                .because(format!("There is no command {word}.{hint} The tool's description lists them."))
        })
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether it leaves the page as it is and gives only what the page shows.
    pub fn observes(self) -> bool {
        use Name::*;
        matches!(
            self,
            ListTargets
                | Snapshot
                | ReadPage
                | ExtractLinks
                | Screenshot
                | Console
                | Network
                | CheckForm
                | WaitFor
                | VerifyAction
                | GetDialogs
                | GetCursor
        )
    }

    pub fn keys(self) -> &'static [&'static str] {
        use Name::*;
        match self {
            ListTargets | CloseTab | Activate | InspectMediaDevices | GetDialogs | HideCursor | GetCursor => &[],
            NewTab | Navigate => &["url", "auto_snapshot", "screenshot"],
            GoBack | GoForward | Reload => &["auto_snapshot", "screenshot"],
            Snapshot => &["diff", "compact", "pattern", "max_elements", "offset"],
            ReadPage => &["selector", "max_chars", "offset"],
            ExtractLinks => &["pattern", "max_links", "offset"],
            Evaluate => &["expression", "max_chars", "offset", "timeout_ms"],
            Screenshot => &["fullPage", "outputPath", "projectId"],
            Pdf => &["outputPath", "orientation", "projectId"],
            Console | Network => &["after", "pattern"],
            CheckForm => &["selector"],
            GetCookies => &["offset"],
            Click => &["index", "selector", "x", "y", "screenshot"],
            Type => &["index", "selector", "x", "y", "text", "screenshot"],
            Select => &["index", "selector", "values", "value", "screenshot"],
            PressKey => &["index", "selector", "key", "screenshot"],
            Scroll => &["index", "selector", "x", "y", "dx", "dy", "screenshot"],
            WaitFor => &["selector", "text", "textGone", "timeout_ms", "screenshot"],
            VerifyAction => &["selector", "text", "textGone", "url", "timeout_ms", "screenshot"],
            HandleDialog => &["accept", "promptText", "screenshot"],
            UploadFile => &["index", "selector", "files", "filePath", "projectId", "screenshot"],
            SaveDownload => &["outputPath", "projectId"],
            MoveCursor => &["index", "selector", "x", "y", "dx", "dy", "smooth", "screenshot"],
            ShowCursor => &["x", "y", "screenshot"],
            DragAndDrop => &["source", "target", "index", "selector", "x", "y", "dx", "dy", "smooth", "screenshot"],
            EmulateDevice => &["preset", "orientation", "width", "height", "scale", "touch", "screenshot"],
        }
    }
}

pub fn check_keys<'k>(command: &str, mut given: impl Iterator<Item = &'k String>, known: &[&str]) -> Result<()> {
    let Some(key) = given.find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    let own = match known {
        [] => "It has no arguments of its own.".to_owned(),
        keys => format!("It takes {}.", keys.join(", ")),
    };
    let others = COMMON_KEYS.into_iter().chain(["payload"]).filter(|other| other != key);
    let hint = text::suggestion(text::nearest(key, known.iter().copied().chain(others)));
    Err(Code::InvalidArguments.because(format!("{command} has no key {}.{hint} {own}", text::quote(key))))
}
