//! Every command's arguments in one flat object, which is the schema that clients see.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use superagent_core::{Arguments, Code, Object, Result, text};

use super::device::{Orientation, Preset};
use crate::page::Target;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Payload {
    /// An http or https address. For verify_action, a part of it.
    pub url: Option<String>,
    /// List the page's first elements after loading. Default: true.
    pub auto_snapshot: Option<bool>,
    /// An element's number in the latest snapshot.
    pub index: Option<u32>,
    /// A CSS selector.
    pub selector: Option<String>,
    /// What to type, or to wait for.
    pub text: Option<String>,
    /// Text to wait for the end of.
    #[serde(rename = "textGone")]
    pub text_gone: Option<String>,
    /// Options to select, by value or label.
    pub values: Vec<String>,
    /// One option to select.
    pub value: Option<String>,
    /// Such as Enter or Control+a.
    pub key: Option<String>,
    /// JavaScript to evaluate. Leave it out to read on in the last result.
    pub expression: Option<String>,
    /// Keep only the rows with this text.
    pub pattern: Option<String>,
    /// Only the interactive elements.
    pub compact: bool,
    /// Only what changed since the last snapshot.
    pub diff: bool,
    /// Where to go on from, as the last reply gave it.
    pub offset: usize,
    pub max_elements: Option<usize>,
    pub max_chars: Option<usize>,
    pub max_links: Option<usize>,
    /// The number of the last log line seen.
    pub after: u64,
    pub timeout_ms: Option<u64>,
    /// Add a screenshot to the reply.
    pub screenshot: bool,
    #[serde(rename = "fullPage")]
    pub full_page: bool,
    /// The file to write, in a project.
    #[serde(rename = "outputPath")]
    pub output_path: Option<String>,
    /// Files to upload, from a project.
    pub files: Vec<String>,
    /// One file to upload.
    #[serde(rename = "filePath")]
    pub file_path: Option<String>,
    /// The project of the files. Default: the current project.
    #[serde(rename = "projectId")]
    pub project_id: Option<String>,
    /// Default: true.
    pub accept: Option<bool>,
    #[serde(rename = "promptText")]
    pub prompt_text: Option<String>,
    /// CSS pixels from the viewport's left edge.
    pub x: Option<f64>,
    pub y: Option<f64>,
    /// Pixels to the right.
    pub dx: Option<f64>,
    /// Pixels down.
    pub dy: Option<f64>,
    /// What to drag: an index, a selector or "x,y".
    #[schemars(with = "Option<String>")]
    pub source: Option<Value>,
    /// Where to drop it: an index, a selector or "x,y".
    #[schemars(with = "Option<String>")]
    pub target: Option<Value>,
    /// Move the pointer in steps.
    pub smooth: bool,
    pub preset: Option<Preset>,
    pub orientation: Option<Orientation>,
    pub width: Option<u32>,
    pub height: Option<u32>,
    /// Device pixels per CSS pixel.
    pub scale: Option<f64>,
    pub touch: Option<bool>,
}

impl Payload {
    /// The element or point that `index`, `selector`, or `x` and `y` name.
    pub fn element(&self) -> Result<Option<Target>> {
        let point = match (self.x, self.y) {
            (Some(x), Some(y)) => Some(Target::Point(x, y)),
            (None, None) => None,
            _ => return Err(Code::InvalidArguments.because("A point has two coordinates. Pass both `x` and `y`.")),
        };
        let named = [self.index.map(Target::Index), self.selector.clone().map(Target::Selector), point];
        at_most_one(named, "`index`, `selector` and a point")
    }

    pub fn shift(&self) -> Option<(f64, f64)> {
        self.dx.or(self.dy).map(|_| (self.dx.unwrap_or_default(), self.dy.unwrap_or_default()))
    }
}

pub fn at_most_one<T>(choices: impl IntoIterator<Item = Option<T>>, names: &str) -> Result<Option<T>> {
    let mut given = choices.into_iter().flatten();
    match (given.next(), given.next()) {
        (first, None) => Ok(first),
        _ => Err(Code::InvalidArguments.because(format!("The arguments conflict. Pass only one of {names}."))),
    }
}

/// One end of a drag.
pub fn spot(given: &Value) -> Result<Target> {
    let number = |word: &str| word.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let target = match given {
        Value::Number(index) => index.as_u64().and_then(|index| index.try_into().ok()).map(Target::Index),
        Value::String(word) => {
            let point = word.split_once(',').and_then(|(x, y)| Some(Target::Point(number(x)?, number(y)?)));
            point.or(word.trim().parse().ok().map(Target::Index)).or(Some(Target::Selector(word.clone())))
        }
        Value::Object(fields) => typed::<Payload>(fields.clone())?.element()?,
        _ => None,
    };
    target.ok_or_else(|| {
        let given = text::quote(&given.to_string());
        Code::InvalidArguments.because(format!("{given} is no place on a page. Pass an index, a selector or \"x,y\"."))
    })
}

pub fn typed<T: DeserializeOwned>(fields: Object) -> Result<T> {
    Arguments::verbatim(fields).parse().map_err(|mut error| {
        // It is added again to every error about a tool's arguments.
        error.message = error.message.replace(" superagent_tool_describe gives the schema.", "");
        error
    })
}
