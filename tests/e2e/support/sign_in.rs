//! The OAuth flow, step by step, so that a test can get one step wrong.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use reqwest::blocking::Response;
use serde_json::{Value, json};
use url::Url;

use super::{Home, Server, http};

pub struct SignIn {
    pub origin: String,
    /// Of the authorization request.
    pub query: BTreeMap<&'static str, String>,
}

impl SignIn {
    pub const VERIFIER: &str = "a-verifier-of-forty-three-characters-or-more";
    pub const REDIRECT: &str = "https://client.example/callback";

    /// A client that registers itself.
    pub fn new(server: &Server) -> Self {
        Self::registering(server, json!({ "client_name": "Test client", "redirect_uris": [Self::REDIRECT] }))
    }

    pub fn registering(server: &Server, metadata: Value) -> Self {
        let response = http().post(server.at("/oauth/register")).json(&metadata).send().unwrap();
        assert_eq!(response.status(), 201);
        Self::typed(server, response.json::<Value>().unwrap()["client_id"].as_str().unwrap())
    }

    /// A client that has an id already.
    pub fn typed(server: &Server, client_id: &str) -> Self {
        Self::at(&server.at(""), client_id).with("resource", server.field("url"))
    }

    pub fn at(origin: &str, client_id: &str) -> Self {
        let challenge = data_encoding::BASE64URL_NOPAD.encode(digest(&SHA256, Self::VERIFIER.as_bytes()).as_ref());
        let query = [
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", Self::REDIRECT),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("state", "a b&c=d"),
            ("resource", &format!("{origin}/mcp")),
        ];
        Self {
            origin: origin.to_owned(),
            query: query.into_iter().map(|(name, value)| (name, value.to_owned())).collect(),
        }
    }

    /// An empty value leaves the parameter out.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.query.insert(name, value.to_owned());
        self.query.retain(|_, value| !value.is_empty());
        self
    }

    pub fn open(&self) -> Page {
        Page::of(
            &self.origin,
            http().get(format!("{}/oauth/authorize", self.origin)).query(&self.query).send().unwrap(),
        )
    }

    /// The second form, reached with a new approval code.
    #[track_caller]
    pub fn unlock(&self, home: &Home) -> Page {
        let page = self.open().submit(&[("bootstrap_code", home.ok("mcp code")["approvalCode"].as_str().unwrap())]);
        assert_eq!(page.status, 200, "{}", page.html);
        page
    }

    #[track_caller]
    pub fn code(&self, home: &Home) -> String {
        self.unlock(home).approve()
    }

    pub fn redeem(&self, code: &str, verifier: &str) -> Tokens {
        let redirect = self.query.get("redirect_uri").map_or("", String::as_str);
        self.token(&[
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect),
        ])
    }

    pub fn refresh(&self, tokens: &Tokens) -> Tokens {
        self.token(&[("grant_type", "refresh_token"), ("refresh_token", tokens.field("refresh_token"))])
    }

    pub fn token(&self, form: &[(&str, &str)]) -> Tokens {
        let mut all: BTreeMap<_, _> =
            ["client_id", "resource"].iter().filter_map(|&name| Some((name, self.query.get(name)?.as_str()))).collect();
        all.extend(form.iter().copied());
        let response = http().post(format!("{}/oauth/token", self.origin)).form(&all).send().unwrap();
        assert_eq!(response.headers()["cache-control"], "no-store");
        Tokens(response.json().unwrap())
    }

    #[track_caller]
    pub fn complete(&self, home: &Home) -> Tokens {
        self.redeem(&self.code(home), Self::VERIFIER)
    }
}

#[derive(Clone, Debug)]
pub struct Tokens(pub Value);

impl Tokens {
    #[track_caller]
    pub fn field(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    #[track_caller]
    pub fn access(&self) -> &str {
        self.field("access_token")
    }

    #[track_caller]
    pub fn claims(&self) -> Value {
        let payload = self.access().split('.').nth(1).unwrap();
        serde_json::from_slice(&data_encoding::BASE64URL_NOPAD.decode(payload.as_bytes()).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn connection(&self) -> String {
        self.claims()["sub"].as_str().unwrap().to_owned()
    }
}

#[derive(Clone, Debug)]
pub struct Page {
    pub origin: String,
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub html: String,
    /// What a browser would send: hidden and text fields, and the ticked boxes.
    pub fields: Vec<(String, String)>,
}

impl Page {
    fn of(origin: &str, response: Response) -> Self {
        let (status, headers, html) =
            (response.status().as_u16(), response.headers().clone(), response.text().unwrap());
        let dom = tl::parse(&html, Default::default()).unwrap();
        let inputs = dom.nodes().iter().filter_map(|node| node.as_tag()).filter(|tag| tag.name() == "input");
        let fields = inputs.filter_map(|input| {
            let attribute = |name| input.attributes().get(name).flatten().map(|value| value.as_utf8_str().into_owned());
            let is_box = matches!(attribute("type").as_deref(), Some("checkbox" | "radio"));
            (!is_box || input.attributes().contains("checked")).then_some((attribute("name")?, attribute("value")?))
        });
        Self { origin: origin.to_owned(), status, headers, fields: fields.collect(), html: html.clone() }
    }

    pub fn values(&self, name: &str) -> Vec<&str> {
        self.fields.iter().filter(|(field, _)| field == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn submit(&self, more: &[(&str, &str)]) -> Self {
        let form: Vec<_> =
            self.fields.iter().map(|(name, value)| (&**name, &**value)).chain(more.iter().copied()).collect();
        let request =
            http().post(format!("{}/oauth/authorize", self.origin)).header("origin", &self.origin).form(&form);
        Self::of(&self.origin, request.send().unwrap())
    }

    /// The authorization code.
    #[track_caller]
    pub fn approve(&self) -> String {
        self.submit(&[("decision", "approve")]).redirect_query().remove("code").unwrap()
    }

    #[track_caller]
    pub fn redirect(&self) -> Url {
        assert_eq!(self.status, 302, "{}", self.html);
        self.headers["location"].to_str().unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn redirect_query(&self) -> BTreeMap<String, String> {
        self.redirect().query_pairs().into_owned().collect()
    }
}
