//! Working by sight: a screenshot with numbered boxes, acts on those boxes, a layout audit and a pixel difference.

mod act;
mod area;
mod audit;
mod difference;
mod draw;
mod eyes;
mod marks;
mod perceive;
mod screen;
mod tool;

use superagent_core::{Entry, Result, ToolError};

pub use self::eyes::Eyes;
pub use self::marks::Marks;
use crate::Browsers;

pub fn tools<S: AsRef<Browsers> + Sync>() -> Vec<Entry<S>> {
    vec![Entry::of::<tool::ChromeVision>()]
}

/// For work on pixels, which would hold up other calls.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(ToolError::internal)?
}
