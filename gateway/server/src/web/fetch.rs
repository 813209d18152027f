//! `fetch_url`.

use std::time::Instant;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;
use superagent_core::{Call, Code, Effect, Need, Output, Result, Service, Spec, Tool, limits, text};
use superagent_net::{Error, Fetcher, Page};
use url::Url;

use crate::Gateway;

const MAX_BYTES: usize = 5 << 20;
const URL_BYTES: usize = 8 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct FetchUrl {
    url: String,
    /// Leave HTML as it is.
    #[serde(default)]
    raw: bool,
    /// Where to go on in a long page.
    #[serde(default)]
    offset: usize,
}

impl FetchUrl {
    fn url(&self) -> Result<Url> {
        let url = Some(&self.url).filter(|url| url.len() <= URL_BYTES).and_then(|url| Url::parse(url.trim()).ok());
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Code::InvalidArguments.because("`url` must start with https:// or http://, and be at most 8 KiB long.")
        })
    }

    async fn text_of(&self, page: &Page, call: &Call) -> Result<String> {
        let (kind, parameters) = page.content_type.split_once(';').unwrap_or((&page.content_type, ""));
        let charset = parameters.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
        let encoding = charset.and_then(|label| Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes()));
        let body = encoding.unwrap_or(UTF_8).decode(&page.body).0;
        match kind.trim() {
            "text/html" | "application/xhtml+xml" if !self.raw => {
                superagent_workspace::markdown_of(&body, &page.url, call).await
            }
            kind if kind == "application/pdf" || body.contains('\0') => Err(Code::UnsupportedOperation.because(
                format!("That is {}, not text. A command with `network` can download it.", text::quote(kind)),
            )),
            _ => Ok(body.into_owned()),
        }
    }
}

impl Tool for FetchUrl {
    type Context = Gateway;

    const SPEC: Spec = Spec::new(
        Effect::Safe,
        "superagent_fetch_url",
        "Fetch a web page as Markdown, or any text by its URL.\nIt runs no scripts: for that, use superagent_chrome_cdp.",
    )
    .keywords("download http internet website documentation curl get read online")
    .example(r#"{"url":"https://example.com/"}"#);

    fn needs(&self) -> Vec<Need> {
        vec![Need::Service(Service::Web)]
    }

    /// A path or a query may hold a secret.
    fn subject(&self) -> String {
        self.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    async fn rehearse(&self, _: &Gateway, _: &Call) -> Result<Option<String>> {
        Ok(Some(format!("Fetch {}", self.url()?)))
    }

    async fn run(self, gateway: &Gateway, call: &Call) -> Result<Output> {
        let fetcher = Fetcher {
            rule: gateway.outlook.rule_for(&call.standing().connection, Service::Web),
            max_bytes: MAX_BYTES,
            max_time: call.patience().deadline.saturating_duration_since(Instant::now()) * 3 / 4,
            authorities: Vec::new(),
        };
        let fetched = call.patience().cancelled.run_until_cancelled(fetcher.page(&self.url()?)).await;
        let page = fetched.ok_or_else(|| Code::Cancelled.because("The call was cancelled."))?.map_err(|error| {
            let code = match error {
                Error::Refused(why) => return Code::BlockedAddress.because(why),
                Error::Status(404 | 410) | Error::Unresolved(_) => Code::NotFound,
                Error::TooLarge(_) => Code::TooLarge,
                Error::Timeout => Code::Timeout,
                _ => Code::ProviderUnavailable,
            };
            code.because(format!("The page was not fetched: {error}. Check the URL, or try the browser."))
        })?;

        let whole = self.text_of(&page, call).await?;
        if self.offset > 0 && self.offset >= whole.len() {
            let length = whole.len();
            return Err(Code::InvalidArguments.because(format!("The page has {length} bytes. Give a lower `offset`.")));
        }
        let start = whole.floor_char_boundary(self.offset);
        let shown = text::clip(&whole[start..], limits::CONTENT_BYTES - 1024);
        let next = Some(start + shown.len()).filter(|next| *next < whole.len());
        let more = next.map(|next| format!("\n[Cut at byte {next} of {}. For the rest: offset {next}.]", whole.len()));
        let reply = format!("URL: {}\n\n{shown}{}", text::abridge(page.url.as_str(), 1000), more.unwrap_or_default());
        Ok(Output::text(reply).with("url", page.url.as_str()).with("nextOffset", next))
    }
}
