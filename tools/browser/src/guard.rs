//! Which pages a connection may see, and which requests its pages may make.

pub mod shared;

use superagent_core::{Code, Result, ToolError, text};
use superagent_net::{Error, Rule};
use url::Url;

pub const BLANK: &str = "about:blank";

/// `address` as Chrome will read it, if it is of a kind that a tab may show.
pub fn page_url(address: &str) -> Result<Url> {
    let url = Url::parse(address).map_err(|_| {
        Code::InvalidArguments
            .because(format!("{} is not a URL. Give a whole one, such as https://example.com/.", text::quote(address)))
    })?;
    match (url.scheme(), url.path()) {
        ("http" | "https", _) | ("about", "blank") => Ok(url),
        (_, rest) if rest.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok()) => {
            Err(Code::InvalidArguments
                .because(format!("{} has no scheme. Put http:// before it.", text::quote(address))))
        }
        (scheme, _) => Err(Code::CapabilityDenied.because(format!(
            "The browser shows only http, https and about:blank pages, not {}. Serve the page over HTTP.",
            text::quote(&format!("{scheme}:"))
        ))),
    }
}

/// A tab that has not loaded anything yet has no address.
pub fn check_kind(address: &str) -> Result<()> {
    if address.is_empty() { Ok(()) } else { page_url(address).map(drop) }
}

pub async fn check_page(rule: &Rule, address: &str) -> Result<()> {
    if address.is_empty() { Ok(()) } else { check_host(rule, &page_url(address)?).await }
}

pub async fn check_host(rule: &Rule, url: &Url) -> Result<()> {
    let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else { return Ok(()) };
    rule.addresses(host, port).await.map(drop).map_err(refusal)
}

fn refusal(error: Error) -> ToolError {
    match error {
        Error::Unresolved(_) => Code::NotFound.because(format!("{error}. Check the address.")),
        // It may end in a command, which a full stop would spoil.
        _ => Code::CapabilityDenied.because(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_pages_and_the_blank_one_are_shown() {
        for shown in ["http://a.test/", " HTTPS://A.test", "about:blank", "about:blank#top"] {
            assert!(page_url(shown).is_ok(), "{shown}");
        }
        let others = [
            "file:///decoy",
            "FI\tLE:///decoy",
            "chrome://version",
            "about:version",
            "view-source:http://a.test/",
            "devtools://devtools/",
            "javascript:go()",
            "data:text/html,a",
            "blob:http://a.test/1",
            "filesystem:http://a.test/temporary/a",
        ];
        assert_eq!(page_url("localhost:3000/a").err().map(|error| error.code), Some(Code::InvalidArguments));
        for other in others {
            assert_eq!(page_url(other).err().map(|error| error.code), Some(Code::CapabilityDenied), "{other}");
        }
    }
}
