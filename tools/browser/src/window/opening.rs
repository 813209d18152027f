//! Making a context in our own Chrome, or attaching to the owner's.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;
use superagent_core::{Result, ToolError};
use superagent_net::{Proxy, Rule};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Common, Window, refusal_notice};
use crate::cdp::{Link, string};
use crate::chrome::{Chrome, Endpoint};
use crate::downloads::Downloads;
use crate::tab::Log;

impl Window {
    pub(crate) async fn create(connection: &str, chrome: &Chrome, rule: Rule) -> Result<Arc<Self>> {
        let events = Arc::<Mutex<Log>>::default();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(ToolError::internal)?;
        let address = listener.local_addr().map_err(ToolError::internal)?;
        let refusals = Arc::clone(&events);
        let proxy = Proxy::without_password(rule.clone())
            .on_refusal(move |why: String| refusals.lock().push_about(None, &refusal_notice(&why)));
        let proxy = AbortOnDropHandle::new(tokio::spawn(proxy.serve(listener)));

        let link = Link::connect(&chrome.endpoint.url()).await?;
        // Chrome reaches loopback directly unless told otherwise.
        let settings = json!({
            "disposeOnDetach": true,
            "proxyServer": format!("http://{address}"),
            "proxyBypassList": "<-loopback>",
        });
        let made = link.send(None, "Target.createBrowserContext", settings).await?;
        let context = string(&made["browserContextId"]).to_owned();
        let downloads = Some(Downloads::start(&link, &context, &chrome.scratch).await?);
        let common = Common { context: Some(context), downloads, ..Common::new(link, rule, events) };
        Self::start(connection, chrome.endpoint.clone(), common, Some(proxy)).await
    }

    pub(crate) async fn attach(connection: &str, endpoint: Endpoint, rule: Rule) -> Result<Arc<Self>> {
        let link = Link::connect(&endpoint.url()).await?;
        Self::start(connection, endpoint, Common::new(link, rule, Arc::default()), None).await
    }

    async fn start(
        connection: &str,
        endpoint: Endpoint,
        common: Common,
        proxy: Option<AbortOnDropHandle<()>>,
    ) -> Result<Arc<Self>> {
        let window = Arc::new(Self {
            connection: connection.into(),
            endpoint,
            common: Arc::new(common),
            tabs: Mutex::default(),
            choosing: tokio::sync::Mutex::default(),
            used: Mutex::new(Instant::now()),
            _proxy: proxy,
        });
        let listener = Arc::downgrade(&window);
        window.common.link.listen(move |event| {
            if let Some(window) = listener.upgrade() {
                window.route(event);
                window.common.changes.send_replace(());
            }
        });
        // A popup waits until it is set up, so that its first request and its first dialog are seen.
        let pages = json!({
            "autoAttach": true,
            "waitForDebuggerOnStart": true,
            "flatten": true,
            "filter": [{ "type": "page" }],
        });
        window.send("Target.setAutoAttach", pages).await?;
        Ok(window)
    }
}
