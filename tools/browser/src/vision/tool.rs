//! `superagent_chrome_vision`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use strum::Display;
use superagent_core::gate::Patience;
use superagent_core::{Call, Code, Effect, Need, Object, Output, Result, Service, Spec, Tool, text};

use super::marks::Id;
use super::screen::Shot;
use super::{act, audit, difference, perceive};
use crate::approach::Approach;
use crate::leases::{Bearer, Use};
use crate::tab::Tab;
use crate::{Browsers, page};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChromeVision {
    command: Command,
    /// id, label, text and verify, as an object or as JSON text. They may also stand beside `command`.
    #[schemars(with = "Option<Object>")]
    payload: Option<Payload>,
    #[serde(flatten)]
    details: Details,
    /// Default: the current tab.
    #[serde(rename = "targetId")]
    target_id: Option<String>,
    /// The owner's Chrome, if it is granted. Default: the gateway's own.
    #[serde(alias = "debugPort")]
    debug_port: Option<u16>,
    #[serde(flatten)]
    bearer: Bearer,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Command {
    PerceivePage,
    ClickId,
    TypeId,
    ClickLabel,
    TypeLabel,
    AuditLayout,
    VerifyVisualState,
    Status,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an object, or one as JSON text")]
enum Payload {
    Object(Object),
    Text(String),
}

#[derive(Default, Deserialize, JsonSchema)]
struct Details {
    /// A box's number from perceive_page, such as 3 or "V1".
    #[schemars(extend("type" = ["integer", "string"]))]
    id: Option<Value>,
    /// A control's name, or a part of it.
    label: Option<String>,
    /// What to type.
    text: Option<String>,
    /// Also report what the click or the typing changed on screen.
    verify: Option<bool>,
}

struct Act {
    aim: Aim,
    /// Without it, a click.
    text: Option<String>,
    verify: bool,
}

enum Aim {
    Id(Id),
    Label(String),
}

impl Command {
    fn acts(self) -> bool {
        matches!(self, Self::ClickId | Self::TypeId | Self::ClickLabel | Self::TypeLabel)
    }
}

impl Tool for ChromeVision {
    type Context = Browsers;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_chrome_vision",
        "Work in Chrome by sight: a screenshot with numbered boxes to click or type in.\n\
         perceive_page gives the picture and its boxes. click_id {id} and type_id {id, text} act on a box, \
         click_label {label} and type_label {label, text} on a control by name. audit_layout finds overlapping, \
         small, off-screen and unlabelled controls. verify_visual_state shows the pixels that changed since the \
         last picture. status says whether a detector adds boxes on canvas. Navigate with superagent_chrome_cdp.",
    )
    .read_only(false)
    .keywords("browser visual regression diff marks accessibility ui detection")
    .example(r#"{"command":"status"}"#);

    fn effect(&self) -> Effect {
        if self.command.acts() { Effect::Dangerous } else { Effect::Safe }
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Service(Service::Browser)]
    }

    fn subject(&self) -> String {
        self.command.to_string()
    }

    async fn rehearse(&self, _: &Browsers, _: &Call) -> Result<Option<String>> {
        self.act().map(|_| None)
    }

    async fn run(self, browsers: &Browsers, call: &Call) -> Result<Output> {
        let act = self.act()?;
        if self.command == Command::Status {
            return Ok(browsers.vision.status(call.patience()).await);
        }
        let (_, tab, _turn) = Approach {
            debug_port: self.debug_port,
            target_id: self.target_id.as_deref().filter(|id| !id.is_empty()),
            bearer: self.bearer,
            purpose: if act.is_some() { Use::Act } else { Use::Observe },
            may_open: false,
        }
        .take_turn(browsers, call)
        .await?;
        tab.check_url().await?;
        let output = match (act, self.command) {
            (Some(act), _) => act.run(&tab, call.patience()).await,
            (None, Command::AuditLayout) => audit::audit(&tab).await,
            (None, Command::VerifyVisualState) => difference::verify(&tab).await,
            (None, _) => perceive::perceive(&browsers.vision, &tab, call.patience()).await,
        };
        // The page may have moved on while it was looked at.
        match tab.check_url().await {
            Err(error) if error.code.is_refusal() => Err(error),
            _ => output,
        }
    }
}

impl ChromeVision {
    fn act(&self) -> Result<Option<Act>> {
        let (inner, outer, command) = (self.payload_details()?, &self.details, self.command);
        let missing = |what: &str| Code::InvalidArguments.because(format!("{command} needs {what}. Add it."));
        let aim = match command {
            Command::ClickId | Command::TypeId => {
                let id = inner.id.as_ref().or(outer.id.as_ref()).and_then(Id::parse);
                Aim::Id(id.ok_or_else(|| missing("`id`, a box's number from perceive_page"))?)
            }
            Command::ClickLabel | Command::TypeLabel => {
                let label = inner.label.or_else(|| outer.label.clone()).filter(|label| !label.trim().is_empty());
                Aim::Label(label.ok_or_else(|| missing("`label`"))?)
            }
            _ => return Ok(None),
        };
        let types = matches!(command, Command::TypeId | Command::TypeLabel);
        let text = types.then(|| inner.text.or_else(|| outer.text.clone()).ok_or_else(|| missing("`text`")));
        Ok(Some(Act { aim, text: text.transpose()?, verify: inner.verify.or(outer.verify).unwrap_or(false) }))
    }

    fn payload_details(&self) -> Result<Details> {
        let parsed = match &self.payload {
            Some(Payload::Object(object)) => serde_json::from_value(object.clone().into()),
            Some(Payload::Text(json)) if !json.trim().is_empty() => serde_json::from_str(json),
            _ => Ok(Details::default()),
        };
        parsed.map_err(|error| {
            let problem = text::abridge(&error.to_string(), 200);
            Code::InvalidArguments.because(format!("payload: {problem}. Pass an object such as {{\"id\": 3}}."))
        })
    }
}

impl Act {
    async fn run(self, tab: &Tab, patience: &Patience) -> Result<Output> {
        tab.prepare_to_act();
        if self.verify {
            let before = Shot::of(tab).await?;
            tab.marks.lock().baseline = Some(before);
        }
        let target = match &self.aim {
            Aim::Id(id) => act::by_id(tab, *id).await?,
            Aim::Label(label) => act::by_label(tab, label, self.text.is_some()).await?,
        };
        let done = match &self.text {
            Some(text) => page::type_text(tab, target, text, patience).await?,
            None => page::click(tab, target, patience).await?,
        };
        if !self.verify {
            return Ok(Output::text(done));
        }
        // The act is done, so a failure to look must not read as if it weren't.
        Ok(match difference::verify(tab).await {
            Ok(Output::Content { text, meta, images }) => {
                Output::Content { text: format!("{done}\n{text}"), meta, images }
            }
            Ok(other) => other,
            Err(error) => Output::text(format!("{done}\nIt could not be verified: {}", error.message)),
        })
    }
}
