//! From a call to its turn on a tab.

use std::sync::Arc;

use superagent_core::{Call, Code, Result, ToolError};

use crate::leases::{Bearer, Turn, Use};
use crate::{Browsers, Tab, Window};

pub struct Approach<'a> {
    pub debug_port: Option<u16>,
    /// Without one, the current tab.
    pub target_id: Option<&'a str>,
    pub bearer: Bearer,
    pub purpose: Use,
    /// Whether Chrome may be launched, and a tab opened, if there is none.
    pub may_open: bool,
}

impl Approach<'_> {
    pub async fn take_turn(self, browsers: &Browsers, call: &Call) -> Result<(Arc<Window>, Arc<Tab>, Turn)> {
        let Self { debug_port, target_id, bearer, purpose, may_open } = self;
        if debug_port.is_none() && !may_open && browsers.open_window(&call.standing().connection).await.is_none() {
            return Err(no_tab());
        }
        let window = browsers.window(call, debug_port).await?;
        let target_id = match target_id {
            Some(id) => id.to_owned(),
            None => {
                // Refused while there are claims.
                drop(browsers.leases.admit(call, &window, None, bearer.clone(), purpose).await?);
                if !may_open && window.targets().await?.is_empty() {
                    return Err(no_tab());
                }
                window.tab(None).await?.id().to_owned()
            }
        };
        let turn = browsers.leases.admit(call, &window, Some(&target_id), bearer, purpose).await?;
        let tab = window.tab(Some(&target_id)).await?;
        Ok((window, tab, turn))
    }
}

fn no_tab() -> ToolError {
    Code::NotFound.because("No tab is open. Open one with superagent_chrome_cdp's navigate.")
}
