//! A registered project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Allowances, Code, Millis, Result, SshTarget, ToolError, text};

pub type Projects = BTreeMap<ProjectId, Arc<Project>>;

/// By the remote's name.
pub type Remotes = BTreeMap<String, Remote>;

/// Where a Git remote was when the owner last pinned it. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remote {
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push_url: Option<String>,
}

/// 1 to 63 of `a-z`, `0-9` and `-`, not starting with `-`. Safe to print inside a shell command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ProjectId(String);

impl ProjectId {
    const MAX_LEN: usize = 63;

    /// The id that `name` suggests, numbered if `taken` already has it.
    pub fn unused(name: &str, taken: impl Fn(&Self) -> bool) -> Self {
        let name = name.to_ascii_lowercase();
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut slug = if words.is_empty() { "project".to_owned() } else { words.join("-") };
        slug.truncate(Self::MAX_LEN - 8);
        let mut id = Self(slug.clone());
        let mut number = 1;
        while taken(&id) {
            number += 1;
            id = Self(format!("{slug}-{number}"));
        }
        id
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for ProjectId {
    type Err = ToolError;

    fn from_str(id: &str) -> Result<Self> {
        let id = id.trim().to_ascii_lowercase();
        let well_formed = (1..=Self::MAX_LEN).contains(&id.len())
            && !id.starts_with('-')
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if well_formed {
            return Ok(Self(id));
        }
        Err(Code::InvalidArguments.because(format!(
            "{} is not a project id. Use 1 to 63 letters, digits and hyphens, starting with a letter or digit.",
            text::quote(&id)
        )))
    }
}

impl std::fmt::Display for ProjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ProjectKind {
    Local,
    Ssh,
    Chain,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ProjectKind,
    /// The canonical folder of a local project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<PathBuf>,
    /// Where any other kind of project is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub enabled: bool,
    #[serde(flatten)]
    pub allowances: Allowances,
    #[serde(skip_serializing_if = "Remotes::is_empty")]
    pub remotes: Remotes,
    /// The project that this is a worktree of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<ProjectId>,
    pub created_at: Millis,
    pub updated_at: Millis,
}

impl Project {
    pub fn local(id: ProjectId, name: String, root: PathBuf, now: Millis) -> Self {
        Self {
            id,
            name,
            kind: ProjectKind::Local,
            root: Some(root),
            target: None,
            description: None,
            tags: Vec::new(),
            enabled: true,
            allowances: Allowances::default(),
            remotes: Remotes::new(),
            parent: None,
            created_at: now,
            updated_at: now,
        }
    }

    /// The project whose grants open this one.
    pub fn granted_as(&self) -> &ProjectId {
        self.parent.as_ref().unwrap_or(&self.id)
    }

    pub fn ssh(&self) -> Option<SshTarget> {
        self.target.as_deref().filter(|_| self.kind == ProjectKind::Ssh)?.parse().ok()
    }

    /// The root, on whichever host the project is.
    pub fn folder(&self) -> Option<PathBuf> {
        self.root.clone().or_else(|| Some(self.ssh()?.root))
    }

    /// The root or the target, whichever it has.
    pub fn location(&self) -> String {
        self.root.as_ref().map(|root| root.display().to_string()).or_else(|| self.target.clone()).unwrap_or_default()
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.root.as_ref().is_some_and(|root| path.starts_with(root))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_taken_id_is_numbered() {
        let id = ProjectId::unused("My App_v2", |id| ["my-app-v2", "my-app-v2-2"].contains(&id.as_str()));
        assert_eq!(id.as_str(), "my-app-v2-3");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_name_suggests_a_valid_id(name in ".{0,200}") {
            let id = ProjectId::unused(&name, |_| false);
            prop_assert_eq!(id.as_str().parse::<ProjectId>(), Ok(id));
        }
    }
}
