//! The consent pages: plain forms, with no script and nothing loaded from elsewhere.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::AUTHORIZE_PATH;
use crate::consent::Provenance;
use crate::{Offer, OfferedProject, OfferedService, Pending, Scope, redirect};

const STYLE: &str = include_str!("pages.css");

/// It has no `form-action`: browsers apply that to the redirect after a form, and on to app schemes.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = data_encoding::BASE64.encode(digest(&SHA256, STYLE.as_bytes()).as_ref());
    format!("default-src 'none'; style-src 'sha256-{style}'; img-src data:; base-uri 'none'; frame-ancestors 'none'")
});

pub(super) struct Page {
    title: &'static str,
    body: Markup,
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="robots" content="noindex";
                    link rel="icon" href="data:,";
                    title { (self.title) " · Superagent" }
                    style { (PreEscaped(STYLE)) }
                }
                body { main { p.brand { "Superagent" } h1 { (self.title) } (self.body) } }
            }
        };
        let headers = [
            (CONTENT_SECURITY_POLICY, POLICY.as_str()),
            (X_FRAME_OPTIONS, "DENY"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // With `no-referrer` a form would be posted with `Origin: null`.
            (REFERRER_POLICY, "same-origin"),
        ];
        (headers, Html(page.into_string())).into_response()
    }
}

/// The first form. Anyone can open it, so it tells nothing of the owner's projects.
pub(super) fn ask_for_code(pending: &Pending, sealed: &str, guesses_left: Option<usize>) -> Page {
    let body = html! {
        (client(pending))
        form method="post" action=(AUTHORIZE_PATH) {
            input type="hidden" name="request_id" value=(sealed);
            label.field for="code" { "Approval code" }
            input #code.code type="text" name="bootstrap_code" required autofocus autocomplete="off"
                autocapitalize="characters" spellcheck="false" placeholder="XXXX-XXXX-XXXX-XXXX" aria-describedby="help";
            @if let Some(left) = guesses_left {
                p.error role="alert" { "That code is wrong, used or expired. Tries left: " (left) "." }
            }
            p #help.quiet {
                (prose("It was printed when the gateway started, and `superagent mcp code` prints a new one."))
            }
            p.notice { "Enter it only if you began this connection yourself, just now." }
            .buttons { button.primary type="submit" { "Continue" } }
        }
    };
    Page { title: "Connect a client", body }
}

pub(super) fn ask_for_grants(pending: &Pending, sealed: &str, offer: &Offer) -> Page {
    let body = html! {
        (client(pending))
        @if !offer.notices.is_empty() { p.notice { (prose(&offer.notices.join(" "))) } }
        form method="post" action=(AUTHORIZE_PATH) {
            input type="hidden" name="request_id" value=(sealed);
            @if !offer.connections.is_empty() {
                h2 { "Connected before?" }
                p.quiet { "Carry an earlier connection's grants over." }
                label.option { input type="radio" name="carry_over" value="" checked; span { "Start afresh" } }
                @for connection in &offer.connections {
                    label.option {
                        input type="radio" name="carry_over" value=(connection.id);
                        span {
                            bdi { (connection.name) } " " code { (connection.id) }
                            small { (connection.grants) }
                            small { @if connection.widened { "Plus what is ticked below." } @else { "Exactly these, whatever is ticked below for the same projects and services." } }
                        }
                    }
                }
            }
            h2 { "Projects" }
            p.quiet { (prose("With “Ask me”, each such call waits for you in `superagent mcp approvals`.")) }
            @for offered in &offer.projects { (project(offered)) }
            @if offer.projects.is_empty() {
                p.quiet { (prose("None is registered. You can approve now, then use `superagent mcp project add` and `superagent mcp grant`.")) }
            }
            @if !offer.services.is_empty() { h2 { "Services" } }
            @for offered in &offer.services { (service(offered)) }
            label.field for="name" { "Name for this connection" }
            input #name type="text" name="connection_name" maxlength="80" value=(pending.client_name);
            .buttons {
                button.primary type="submit" name="decision" value="approve" { "Approve" }
                button type="submit" name="decision" value="deny" { "Deny" }
            }
            p.quiet { (prose("`superagent mcp connections revoke` ends it at any time.")) }
        }
    };
    Page { title: "Choose what it may do", body }
}

pub(super) fn problem(message: &str) -> Page {
    Page { title: "Not connected", body: html! { p.error role="alert" { (prose(message)) } } }
}

fn client(pending: &Pending) -> Markup {
    let uri = &pending.back.uri;
    let host = uri.host_str().unwrap_or_default();
    html! {
        dl {
            dt { "Client" }
            dd {
                strong { bdi { (pending.client_name) } }
                @match &pending.provenance {
                    Provenance::Unregistered => small.warning { "This client is unverified: its id was typed in, not registered." },
                    Provenance::Registered => small { "The client chose this name itself." },
                    Provenance::Published(host) => small { "As published by " strong { (host) } "." },
                }
            }
            dt { "Access goes to" }
            dd {
                @if uri.scheme() == "https" {
                    strong { (host) }
                } @else if redirect::is_loopback(uri) {
                    strong { (host) }
                    small.warning { "A program on this device. Any program there could use this name." }
                } @else {
                    strong { (uri.scheme()) "://" (host) }
                    small.warning { "The app on this device that opens such links." }
                }
            }
            dt { "It asks to" }
            dd {
                @match pending.scope {
                    Scope::Read => "Read",
                    Scope::Write => "Read, make changes and run commands",
                    Scope::Admin => "Read, make changes, run commands, and see and manage your list of projects",
                }
            }
        }
    }
}

fn project(project: &OfferedProject) -> Markup {
    html! {
        details open[project.capabilities.iter().any(|capability| capability.ticked)] {
            summary { strong { (project.id) } small { bdi { (project.location) } } }
            @for capability in &project.capabilities {
                @let value = format!("{}:{}", project.id, capability.name);
                .capability {
                    label.option {
                        input type="checkbox" name="grant" value=(value) checked[capability.ticked];
                        span { (capability.meaning) " " code { (capability.name) } }
                    }
                    label.ask {
                        input type="checkbox" name="ask" value=(value) checked[capability.ask]
                            aria-label={ "Ask me before each use of " (capability.name) };
                        "Ask me"
                    }
                }
            }
        }
    }
}

fn service(service: &OfferedService) -> Markup {
    html! {
        .capability {
            label.option {
                input type="checkbox" name="service" value=(service.name);
                span { code { (service.name) } small.warning { (service.meaning) } }
            }
            label.ask {
                input type="checkbox" name="ask_service" value=(service.name)
                    aria-label={ "Ask me before each use of " (service.name) };
                "Ask me"
            }
        }
    }
}

/// Text whose backticks mark code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
