//! All that a server offers.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use superagent_core::{Code, Result};
use tokio::time::timeout;

use crate::exchange::RpcError;
use crate::headers::Mirrored;
use crate::link::Link;
use crate::switchboard::Purpose;

/// For each list.
const PAGES: usize = 1000;
const ITEMS: usize = 20_000;
const BYTES: usize = 32 << 20;
const TIME: Duration = Duration::from_secs(45);
const RESOURCES_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub tools: Vec<Value>,
    pub prompts: Vec<Value>,
    /// `None` if they were not asked for, or not given.
    pub resources: Option<Vec<Value>>,
    pub templates: Option<Vec<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    All,
    ToolsAndPrompts,
}

/// What is kept of a tool's definition.
pub(crate) struct Listed {
    pub mirrored: Mirrored,
    /// Only ever compared within this process.
    pub fingerprint: u64,
}

impl Listed {
    pub fn of(tool: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        tool.hash(&mut hasher);
        Self { mirrored: Mirrored::of(tool), fingerprint: hasher.finish() }
    }
}

impl Link {
    pub async fn inventory(self: &Arc<Self>, capabilities: &Value, extent: Extent) -> Result<Inventory> {
        let list = async |capability: &str, method: &str, key: &str| match capabilities.get(capability) {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(_) => self.list(Purpose::Upkeep, method, key).await,
        };
        // Resources often come from a database, whose troubles must not take the tools along.
        let resources = async |method: &str, key: &str| {
            let listing = (extent == Extent::All).then(|| timeout(RESOURCES_TIME, list("resources", method, key)))?;
            listing.await.ok()?.ok()
        };
        let (tools, prompts, resources, templates) = tokio::join!(
            list("tools", "tools/list", "tools"),
            list("prompts", "prompts/list", "prompts"),
            resources("resources/list", "resources"),
            resources("resources/templates/list", "resourceTemplates"),
        );
        let inventory = Inventory { tools: tools?, prompts: prompts.unwrap_or_default(), resources, templates };
        let tools = inventory.tools.iter();
        *self.tools.lock() = tools.filter_map(|it| Some((it["name"].as_str()?.to_owned(), Listed::of(it)))).collect();
        Ok(inventory)
    }

    pub async fn list(self: &Arc<Self>, purpose: Purpose, method: &str, key: &str) -> Result<Vec<Value>> {
        let (mut items, mut bytes, mut params) = (Vec::new(), 0, json!({}));
        let started = tokio::time::Instant::now();
        for _ in 0..PAGES {
            let mut page = match self.request(purpose, method, params).await? {
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND && items.is_empty() => return Ok(items),
                reply => reply.map_err(|error| self.refused(method, &error))?,
            };
            bytes += page.to_string().len();
            if let Some(Value::Array(more)) = page.get_mut(key) {
                items.append(more);
            }
            if items.len() > ITEMS || bytes > BYTES || started.elapsed() > TIME {
                break;
            }
            match page["nextCursor"].as_str() {
                None | Some("") => return Ok(items),
                Some(cursor) => params = json!({ "cursor": cursor }),
            }
        }
        let limits = format!("{PAGES} pages, {ITEMS} items, {} MiB or {} s", BYTES >> 20, TIME.as_secs());
        Err(self.home.error(Code::TooLarge, &format!("answers `{method}` with over {limits}. Have it offer less.")))
    }
}
