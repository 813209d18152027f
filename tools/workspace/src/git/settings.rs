//! The configuration that Git runs under: ours, with a few plain values copied from the owner's and the
//! repository's. Git never reads those two itself, so a setting that names a program has no effect.

use std::fmt::Write;

pub(super) const CONFIG_BYTES: u64 = 1 << 20;

const COPIED: &[&str] = &[
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.repositoryformatversion",
    "core.sharedrepository",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "extensions.objectformat",
    "extensions.refstorage",
    "user.email",
    "user.name",
];

/// Housekeeping is off since it would prune the worktrees that the sandbox can't see.
const FIXED: &str = "[core]\nhooksPath = /dev/null\nquotePath = false\nlogAllRefUpdates = true\n\
    [gc]\nauto = 0\n[maintenance]\nauto = false\n[protocol]\nallow = never\n[user]\nuseConfigOnly = true\n\
    [diff]\nignoreSubmodules = dirty\n[merge]\ndirectoryRenames = false\n[branch]\nautoSetupMerge = false\n\
    [advice]\nstatusHints = false\n";

#[derive(Clone, Default)]
pub(super) struct Settings(Vec<(String, String)>);

impl Settings {
    /// From the output of `git config --list -z`.
    pub fn parse(listed: &[u8]) -> Self {
        let listed = String::from_utf8_lossy(listed);
        let entries = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Self(entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub fn overridden_by(&self, other: Self) -> Self {
        Self(self.0.iter().cloned().chain(other.0).collect())
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries().rfind(|(name, _)| *name == key).map(|(_, value)| value).filter(|value| !value.is_empty())
    }

    /// Only the name and email.
    pub fn identity(&self) -> Self {
        Self(self.0.iter().filter(|(key, _)| ["user.name", "user.email"].contains(&&**key)).cloned().collect())
    }

    /// Those that say how a remote is reached, and as whom.
    pub fn for_access(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries().filter(|(key, _)| {
            *key == "core.sshcommand" || ["credential.", "url.", "http."].iter().any(|it| key.starts_with(it))
        })
    }

    /// Helpers and headers add up, so empty values first clear those that Git has read by itself.
    pub fn access_afresh(&self) -> Self {
        let headers = self.for_access().map(|(key, _)| key).filter(|key| key.ends_with(".extraheader"));
        let cleared = headers.chain(["credential.helper"]).map(|key| (key, ""));
        Self(cleared.chain(self.for_access()).map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    /// Unlike arguments, variables are hidden from the machine's other users.
    pub fn as_environment(&self) -> impl Iterator<Item = (String, String)> {
        let pairs = self.0.iter().cloned().enumerate().flat_map(|(index, (key, value))| {
            [(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]
        });
        pairs.chain([("GIT_CONFIG_COUNT".to_owned(), self.0.len().to_string())])
    }

    /// A configuration file with nothing in it that can run.
    pub fn harmless(&self) -> String {
        let mut file = FIXED.to_owned();
        for (key, value) in self.entries() {
            let Some((section, rest)) = key.split_once('.') else { continue };
            let _ = match (section, rest.rsplit_once('.')) {
                ("branch", Some((which, name @ ("remote" | "merge")))) | ("remote", Some((which, name @ "fetch"))) => {
                    writeln!(file, "[{section} {}]\n{name} = {}", quoted(which), quoted(value))
                }
                _ if COPIED.contains(&key) => writeln!(file, "[{section}]\n{rest} = {}", quoted(value)),
                _ => Ok(()),
            };
        }
        file
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_values_are_copied_and_none_can_start_a_section() {
        let listed = b"core.fsmonitor\nrun\0filter.x.clean\nrun\0branch.a.b.remote\norigin\0user.name\nA\"\n[alias]\0";
        assert_eq!(
            Settings::parse(listed).harmless().strip_prefix(FIXED),
            Some("[branch \"a.b\"]\nremote = \"origin\"\n[user]\nname = \"A\\\"\\n[alias]\"\n")
        );
    }
}
