//! `rg`.

use std::io::Write;

use serde_json::{Value, json};
use superagent_server::Code;

use super::{Ended, Route, print, quietly};
use crate::args::Rg;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::report::{Format, Report, items, plain};
use crate::verbs::transfer::glob_list;

const JSON_MATCHES: usize = 200_000;

pub async fn run(client: &Client, options: Rg, format: Format) -> Result<Ended> {
    let route = Route::of(client, options.place).await?;
    let list = |globs: Vec<&str>| (!globs.is_empty()).then(|| glob_list(globs.into_iter()));
    let globs = options.glob.iter().map(String::as_str);
    let query = route.with(json!({
        "query": options.pattern,
        "literal": options.fixed_strings,
        "ignoreCase": options.ignore_case,
        "include": list(globs.clone().filter(|glob| !glob.starts_with('!')).collect()),
        "exclude": list(globs.filter_map(|glob| glob.strip_prefix('!')).collect()),
    }));
    let (mut kept, mut gaps, mut last_path) = (Vec::new(), Vec::new(), None);
    for path in if options.paths.is_empty() { vec![String::new()] } else { options.paths } {
        let mut offset = json!(0);
        while !offset.is_null() {
            let mut arguments = query.clone();
            (arguments["path"], arguments["offset"]) = (json!(path), offset);
            let mut page = client
                .record("owner_grep", arguments)
                .await
                .map_err(|failure| Failure::new(failure.code, failure.message.replace("`isRegex: false`", "-F")))?;
            offset = page["nextOffset"].take();
            let shown = items(&page["matches"]).iter().filter(|hit| {
                let before = last_path.replace(hit["path"].clone());
                !options.files_with_matches || before != last_path
            });
            if format == Format::Json {
                kept.extend(shown.cloned());
            } else if !print(shown.map(|hit| row(hit, options.files_with_matches)).collect::<String>().as_bytes())? {
                return Ok(Report::default().into());
            }
            if kept.len() > JSON_MATCHES {
                let message = format!("--json holds at most {JSON_MATCHES} matches. Leave it out, or search for less.");
                return Err(Failure::new(Code::TooLarge, message));
            }
            gaps.extend(items(&page["notSearched"]).iter().map(plain));
        }
    }
    gaps.sort();
    gaps.dedup();
    for gap in gaps.iter().filter(|_| format == Format::Text) {
        let _ = writeln!(std::io::stderr(), "Not searched: {gap}");
    }
    let fields = json!({ "matches": kept, "notSearched": gaps });
    Ok(match (last_path, format) {
        (None, _) => quietly(&Failure::new(Code::NoMatch, "Nothing matches."), 1, fields, format),
        (_, Format::Json) => Report::new(fields, "").into(),
        (_, Format::Text) => Report::default().into(),
    })
}

fn row(hit: &Value, only_path: bool) -> String {
    let path = plain(&hit["path"]);
    if only_path { path + "\n" } else { format!("{path}:{}:{}\n", hit["line"], plain(&hit["text"])) }
}
