//! `--store`, `store status` and `store copy`.

use std::io::{BufRead, IsTerminal, Read};

use serde_json::{Map, json};
use superagent_server::{StateDir, StoreChoice};

use crate::args::Store;
use crate::failure::Result;
use crate::report::Report;

const URL_BYTES: u64 = 8 << 10;

pub async fn choose(typed: Option<&str>) -> Result<()> {
    let Some(typed) = typed.filter(|typed| !typed.trim().is_empty()) else { return Ok(()) };
    Ok(StateDir::from_environment()?.choose_store(&typed.parse()?).await?)
}

pub async fn run(verb: Store) -> Result<Report> {
    let state = StateDir::from_environment()?;
    match verb {
        Store::Status => {
            let store = state.store_choice()?.to_string();
            Ok(Report::new(json!({ "store": store }), store))
        }
        Store::Copy { from, to, replace } => {
            let (from, to) = (named(&from)?, named(&to)?);
            let rows = state.copy_store(&from, &to, replace).await?;
            let total: usize = rows.iter().map(|(_, count)| count).sum();
            let rows: Map<_, _> = rows.into_iter().map(|(table, count)| (table.to_owned(), count.into())).collect();
            Ok(Report::new(
                json!({ "from": from.to_string(), "to": to.to_string(), "rows": rows }),
                format!(
                    "Copied {total} rows from {from} to {to}.\nTo use the copy, name it in SUPERAGENT_STORE or --store."
                ),
            ))
        }
    }
}

fn named(typed: &str) -> Result<StoreChoice> {
    if typed != "-" {
        return Ok(typed.parse()?);
    }
    if std::io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password("The store's URL (not shown): ")?.parse()?);
    }
    let mut line = String::new();
    std::io::stdin().lock().take(URL_BYTES).read_line(&mut line)?;
    Ok(line.parse()?)
}
