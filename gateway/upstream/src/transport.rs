//! How an upstream is reached.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use superagent_core::Result;
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub name: String,
    pub transport: Transport,
    /// Whether it may put questions to the calling client.
    pub interactive: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Transport {
    Stdio {
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
        #[serde(default)]
        cwd: Option<PathBuf>,
    },
    Http {
        url: Url,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        #[serde(default)]
        oauth: bool,
    },
}

/// Some services put the key in the path. A route's name is shorter than this.
const KEY_LENGTH: usize = 16;

impl Transport {
    /// The program or the URL, with nothing that may be secret.
    pub fn summary(&self) -> String {
        match self {
            Self::Stdio { command, .. } => command.clone(),
            Self::Http { url, .. } => {
                let path = url.path().split('/').map(|part| if part.len() < KEY_LENGTH { part } else { "…" });
                format!("{}{}", url.origin().ascii_serialization(), path.collect::<Vec<_>>().join("/"))
            }
        }
    }

    /// `text` without the configured values that may be keys.
    pub(crate) fn redact(&self, text: &str) -> String {
        let (Self::Stdio { env: values, .. } | Self::Http { headers: values, .. }) = self;
        let (arguments, query) = match self {
            Self::Stdio { args, .. } => (&args[..], None),
            Self::Http { url, .. } => (&[][..], url.query()),
        };
        let is_about_secret =
            |flag: &str| ["token", "key", "secret", "pass"].iter().any(|it| flag.to_lowercase().contains(it));
        let apart = arguments.windows(2).filter(|pair| pair[0].starts_with('-')).map(|pair| (&*pair[0], &*pair[1]));
        let joined = arguments
            .iter()
            .map(String::as_str)
            .chain(query.into_iter().flat_map(|it| it.split('&')))
            .filter_map(|it| it.split_once('='));
        let flagged = apart.chain(joined).filter(|(flag, _)| is_about_secret(flag)).map(|(_, value)| value);
        let passwords = values
            .values()
            .chain(arguments)
            .filter_map(|it| Some(it.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1));
        let words = values.values().flat_map(|value| value.split_whitespace());
        let secrets = words.chain(flagged).chain(passwords).filter(|word| word.len() >= 8);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.summary())
    }
}

/// The saved OAuth logins. Either call may be dropped halfway.
#[async_trait::async_trait]
pub trait Tokens: Send + Sync {
    async fn token(&self, url: &Url) -> Result<String>;

    /// A token in place of one that was refused.
    async fn renew(&self, url: &Url, stale: &str) -> Result<String>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_leaves_out_what_may_be_a_key() {
        let url = "https://me:pw@a.example/s/0123456789abcdef0123/mcp?key=k#f".parse().unwrap();
        let transport = Transport::Http { url, headers: [("x-key".into(), "k".into())].into(), oauth: false };
        assert_eq!(format!("{transport:?}"), "https://a.example/s/…/mcp");
    }
}
