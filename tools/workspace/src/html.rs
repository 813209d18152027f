//! A web page as Markdown.

use std::sync::OnceLock;

use htmd::element_handler::Handlers;
use htmd::{Element, HtmlToMarkdown};
use superagent_core::{Call, Code, Result};
use url::Url;

use crate::parsing::{self, Role};

const UNSEEN: [&str; 7] = ["script", "style", "svg", "template", "iframe", "select", "canvas"];

/// Links are made absolute, from `url`.
pub async fn markdown_of(html: &str, url: &Url, call: &Call) -> Result<String> {
    let _turn = parsing::turn(call).await?;
    // Arguments can be read by other users, and a query may be private.
    let input = format!("{url}\n{html}");
    let answer = parsing::ask(Role::InternalHtmlReader, "", input.as_bytes(), call).await?;
    answer.and_then(|answer| serde_json::from_slice(&answer).ok()).ok_or_else(|| {
        Code::TooLarge.because("The page is too large or too deeply nested to convert. Pass `raw` for its HTML.")
    })
}

pub(crate) fn answer(input: &[u8]) -> std::io::Result<Vec<u8>> {
    let input = String::from_utf8_lossy(input);
    let (url, html) = input.split_once('\n').unwrap_or_default();
    let (url, base) = (Url::parse(url).map_err(std::io::Error::other)?, OnceLock::new());
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let (mark, label, address) = match element.tag {
            "img" => {
                ("!", element.node.attr("alt").map(|alt| alt.to_string()).unwrap_or_default(), element.node.attr("src"))
            }
            _ => ("", handlers.walk_children_content(element.node, element.context), element.node.attr("href")),
        };
        let base = base.get_or_init(|| declared_base(element, &url).unwrap_or_else(|| url.clone()));
        let label = label.split_whitespace().collect::<Vec<_>>().join(" ");
        let address =
            address.and_then(|it| base.join(&it).ok()).filter(|it| !matches!(it.scheme(), "data" | "javascript"));
        Some(match address.filter(|_| !label.is_empty()) {
            Some(address) => {
                format!("{mark}[{label}]({})", address.as_str().replace('(', "%28").replace(')', "%29")).into()
            }
            None => label.into(),
        })
    };
    let converter = HtmlToMarkdown::builder().skip_tags(UNSEEN.into()).add_handler(vec!["a", "img"], link).build();
    Ok(serde_json::to_vec(&converter.convert(html)?)?)
}

fn declared_base(element: &Element, url: &Url) -> Option<Url> {
    let root = std::iter::successors(element.node.parent(), |node| node.parent()).last()?;
    let base = root.find(|node| node.tag_name() == Some("base") && node.attr("href").is_some())?;
    url.join(&base.attr("href")?).ok()
}
