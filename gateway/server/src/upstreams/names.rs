//! What clients call an upstream's items. None gets a name that is ours or another's.

use std::collections::HashSet;

use superagent_core::{Code, PREFIX, Result, Service, text};

use crate::catalog::{Kind, OWNER_PREFIX};

/// The protocol allows 128, and a number may have to follow.
const NAME_BYTES: usize = 120;

/// Gives out names for one upstream.
pub(crate) struct Names {
    upstream: String,
    prefix: bool,
    taken: HashSet<(Kind, String)>,
    /// Beginnings that are another upstream's: its prefix, and the starts of its templates.
    foreign: Vec<String>,
}

/// The name that an upstream is stored under.
pub(crate) fn check_name(given: &str) -> Result<String> {
    let name = Service::upstream(given)?.name().to_owned();
    if is_reserved(&format!("{name}_")) {
        return Err(
            Code::InvalidArguments.because(format!("{name} would name its tools like our own. Choose another name."))
        );
    }
    Ok(name)
}

fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [PREFIX, OWNER_PREFIX, "superagent:"].iter().any(|ours| name.starts_with(ours))
}

/// Names that differ only in case would pass for each other. URIs are taken as they are.
fn key(kind: Kind, name: &str) -> (Kind, String) {
    (kind, if matches!(kind, Kind::Tool | Kind::Prompt) { name.to_lowercase() } else { name.to_owned() })
}

impl Names {
    pub fn new<'t>(upstream: &str, prefix: bool, taken: impl IntoIterator<Item = (Kind, &'t str)>) -> Self {
        let taken = taken.into_iter().map(|(kind, name)| key(kind, name.trim_start_matches(PREFIX)));
        Self { upstream: upstream.to_owned(), prefix, taken: taken.collect(), foreign: Vec::new() }
    }

    pub fn leaving_alone(self, foreign: impl IntoIterator<Item = String>) -> Self {
        Self { foreign: foreign.into_iter().map(|start| start.to_lowercase()).collect(), ..self }
    }

    /// One that is taken gets the upstream's name in front, even with no prefix asked for.
    pub fn give(&mut self, kind: Kind, own: &str) -> String {
        let (plain, prefixed) = match kind {
            Kind::Tool | Kind::Prompt => {
                let word = own.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c), "_");
                let fitted = |name: &str| text::clip(name, NAME_BYTES).to_owned();
                ((!self.prefix).then(|| fitted(&word)), fitted(&format!("{}_{word}", self.upstream)))
            }
            // Results link to resources by URI, so one changes only if it has to.
            Kind::Resource | Kind::Template => (Some(own.to_owned()), format!("{}+{own}", self.upstream)),
        };
        let is_free =
            |name: &String| !is_reserved(name) && !self.foreign.iter().any(|it| name.to_lowercase().starts_with(it));
        let numbered = (2..).map(|number| format!("{prefixed}_{number}"));
        let mut candidates = plain.filter(is_free).into_iter().chain([prefixed.clone()]).chain(numbered);
        candidates.find(|name| self.taken.insert(key(kind, name))).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_ours_or_given_twice() {
        let mut names = Names::new("up", false, [(Kind::Tool, "superagent_read_files"), (Kind::Tool, "echo")]);
        let given = ["sum", "Echo", "read_files", "Superagent_x", "owner_grant", "a b", "a/b", "a_b"]
            .map(|own| names.give(Kind::Tool, own));
        let expected =
            ["sum", "up_Echo", "up_read_files", "up_Superagent_x", "up_owner_grant", "a_b", "up_a_b", "up_a_b_2"];
        assert_eq!(given, expected);
        assert_eq!(names.give(Kind::Resource, "superagent://workspace/info"), "up+superagent://workspace/info");
        let mut names = names.leaving_alone(["sky_".to_owned(), "sky://doc/".to_owned()]);
        assert_eq!(names.give(Kind::Tool, "Sky_new"), "up_Sky_new");
        assert_eq!(names.give(Kind::Resource, "sky://doc/2"), "up+sky://doc/2");
        assert_eq!(names.give(Kind::Template, "sky://doc/1{x}"), "up+sky://doc/1{x}");
        assert!(check_name("Superagent").is_err() && check_name("owner_x").is_err());
    }
}
