//! A call's arguments, from raw JSON to a tool's own type.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Code, Object, Result, Spec, text};

/// The arguments by which every project tool is pointed at a project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    /// Default: the current project.
    pub project_id: Option<String>,
    /// Folder that paths start from.
    pub cwd: Option<String>,
    // Accepted as the predecessor's way to name a project, by id or path, and not advertised.
    #[schemars(skip)]
    pub workspace: Option<String>,
}

impl Route {
    const KEYS: [&str; 3] = ["projectId", "cwd", "workspace"];

    pub fn to(project_id: &str) -> Self {
        Self { project_id: Some(project_id.to_owned()), ..Self::default() }
    }
}

/// Arguments with the route set apart. They can be parsed again, as an approved call needs.
#[derive(Clone, Debug)]
pub struct Arguments {
    pub route: Route,
    own: Value,
    is_routed: bool,
}

impl Arguments {
    pub fn new<Text>(spec: &Spec<Text>, mut given: Object) -> Result<Self> {
        // Models send `null`, and for a route `""`, for what they mean to leave out.
        given.retain(|_, value| !value.is_null());
        let mut route = Object::new();
        if spec.capability.is_some() {
            route.extend(
                Route::KEYS.iter().filter_map(|key| given.shift_remove_entry(*key)).filter(|(_, value)| value != ""),
            );
        }
        Ok(Self { route: parse(&route.into(), &[])?, own: given.into(), is_routed: spec.capability.is_some() })
    }

    /// For another server, to which `null` may mean something.
    pub fn verbatim(given: Object) -> Self {
        Self { route: Route::default(), own: given.into(), is_routed: false }
    }

    /// The tool's own arguments, in an order that doesn't depend on the client's.
    pub fn canonical(&self) -> Value {
        let mut own = self.own.clone();
        own.sort_all_objects();
        own
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        parse(&self.own, if self.is_routed { &Route::KEYS } else { &[] })
    }
}

fn parse<T: DeserializeOwned>(arguments: &Value, other_names: &[&str]) -> Result<T> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        let path = error.path().to_string();
        let place = if path == "." { String::new() } else { format!("{}: ", text::quote(&path)) };
        let problem = error.inner().to_string();
        let advice = text::suggestion(meant(&problem, other_names));
        // serde quotes the offending value, which may be a whole file, before what it expected.
        let problem = match problem.rsplit_once(", expected ") {
            Some((found, expected)) => format!("{}, expected {expected}", text::abridge(found, 200)),
            None => text::abridge(&problem, 400),
        };
        Code::InvalidArguments.because(format!("{place}{problem}.{advice} superagent_tool_describe gives the schema."))
    })
}

/// From serde's "unknown field `a`, expected one of `b`, `c`", and the same for a variant.
fn meant<'p>(problem: &'p str, other_names: &[&'p str]) -> Option<&'p str> {
    let (unknown, expected) = problem.strip_prefix("unknown ")?.split_once('`')?.1.split_once("`, ")?;
    let other_names =
        other_names.iter().copied().filter(|name| problem.starts_with("unknown field") && *name != unknown);
    text::nearest(unknown, expected.split('`').skip(1).step_by(2).chain(other_names))
}
