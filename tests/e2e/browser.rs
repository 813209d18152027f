//! The browser tools, on real Chromium and pages on loopback.

mod commands;
mod guard;
mod lifecycle;
mod owners_chrome;
mod pages;
mod sharing;
mod vision;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Client, Home, Http, Reply, Server, Site};

/// A gateway, a site, and a client that may browse it and work in `demo`.
pub struct Rig {
    pub client: Http,
    pub server: Server,
    pub site: Site,
    pub home: Home,
    pages: AtomicUsize,
}

impl Rig {
    pub fn new() -> Self {
        let (home, site) = (Home::new(), Site::new());
        let server = home.serve("--allow-dangerous --rate-limit 0");
        Self { client: admit(&home, &server, &site, "agent"), server, site, home, pages: AtomicUsize::new(0) }
    }

    pub fn another_client(&self, name: &str) -> Http {
        admit(&self.home, &self.server, &self.site, name)
    }

    pub fn cdp(&self, command: &str, payload: Value) -> Reply {
        self.client.call("chrome_cdp", json!({ "command": command, "payload": payload }))
    }

    #[track_caller]
    pub fn open(&self, html: impl AsRef<str>) -> String {
        let path = format!("/page-{}", self.pages.fetch_add(1, Ordering::Relaxed));
        self.site.page(&path, html);
        self.cdp("navigate", json!({ "url": self.site.url(&path) })).text()
    }
}

fn admit(home: &Home, server: &Server, site: &Site, name: &str) -> Http {
    let token = home.token(name, "write", "demo --capabilities read,write");
    home.ok(&format!("mcp grant {name} browser --allow-host {}", site.host()));
    server.client(&token)
}
