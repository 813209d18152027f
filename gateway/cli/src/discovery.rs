//! Walks OAuth discovery as a client does, for `mcp login` and for doctors. It changes nothing at the server.

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderMap, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
pub use superagent_upstream::web::is_secure;
use superagent_upstream::web::{DOCUMENT_BYTES, JSON_OR_EVENTS, body, is_loopback, refusal, send, stem};
use url::Url;

/// One thing that a client checks: what was found, or what is wrong and how to mend it.
#[derive(Debug)]
pub struct Step {
    pub name: &'static str,
    pub outcome: Result<String, String>,
}

pub enum SignIn {
    OAuth(Box<OAuth>),
    /// The gateway takes only tokens that its owner made.
    StaticBearer,
}

pub struct OAuth {
    pub resource: String,
    /// What the challenge says to ask for.
    pub scope: Option<String>,
    pub registration_endpoint: Url,
    pub server: ServerMetadata,
}

/// RFC 9728.
#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
}

/// RFC 8414.
#[derive(Deserialize)]
pub struct ServerMetadata {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    registration_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

/// The steps up to the first that fails. `url` is the MCP endpoint.
pub async fn check(url: &Url) -> Vec<Step> {
    let mut walk = Walk { url, steps: Vec::new() };
    let _ = walk.run().await;
    walk.steps
}

/// How to sign in at `url`, or why no client can.
pub async fn discover(url: &Url) -> Result<SignIn, String> {
    Walk { url, steps: Vec::new() }.run().await
}

/// What a step found, and how to say so.
type Found<T> = Result<(T, String), String>;

struct Walk<'a> {
    url: &'a Url,
    steps: Vec<Step>,
}

impl Walk<'_> {
    async fn run(&mut self) -> Result<SignIn, String> {
        let challenge = self.note("challenge", self.challenge().await)?;
        let Some(resource) = self.note("resource metadata", self.resource(&challenge).await)? else {
            return Ok(SignIn::StaticBearer);
        };
        let issuer = resource.authorization_servers.first().map_or("", String::as_str);
        let server = self.note("server metadata", self.server(issuer).await)?;
        self.note("issuer", same_issuer(issuer, &server))?;
        self.note("PKCE", pkce(&server))?;
        let registration_endpoint = self.note("registration", registration(&server))?;
        let scope = parameter(&challenge, "scope");
        Ok(SignIn::OAuth(Box::new(OAuth { resource: resource.resource, scope, registration_endpoint, server })))
    }

    fn note<T>(&mut self, name: &'static str, found: Found<T>) -> Result<T, String> {
        self.steps.push(Step { name, outcome: found.as_ref().map(|(_, said)| said.clone()).map_err(String::clone) });
        found.map(|(value, _)| value)
    }

    async fn challenge(&self) -> Found<String> {
        let url = self.url;
        let ping = json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" });
        let response = send(url, |http| http.post(url.clone()).header(ACCEPT, JSON_OR_EVENTS).json(&ping)).await?;
        match (response.status(), bearer_challenge(response.headers())) {
            (StatusCode::UNAUTHORIZED, Some(challenge)) => Ok((challenge, "401 with a Bearer challenge".to_owned())),
            (StatusCode::UNAUTHORIZED, None) => Err(format!(
                "{url} answered 401 with no Bearer challenge. A proxy drops WWW-Authenticate, or wants a sign-in of its own."
            )),
            (status, _) if status.is_success() => Err(format!(
                "{url} answered {status} to a request with no token, where a gateway answers 401. Check that the URL leads to Superagent."
            )),
            _ => Err(refusal(response).await),
        }
    }

    /// `None` for a gateway that serves no OAuth.
    async fn resource(&self, challenge: &str) -> Found<Option<ResourceMetadata>> {
        const NAME: &str = "oauth-protected-resource";
        let url = self.url;
        let named = parameter(challenge, "resource_metadata").map(|named| self.link(&named)).transpose()?;
        let guesses = || vec![well_known(url, "", NAME, url.path()), well_known(url, "", NAME, "")];
        let found = first::<ResourceMetadata>(named.clone().map_or_else(guesses, |named| vec![named])).await?;
        match (found, named) {
            (None, None) => Ok((None, "none: the gateway takes bearer tokens only".to_owned())),
            (None, Some(named)) => Err(not_forwarded(&named)),
            (Some(found), _) if found.resource.parse().is_ok_and(|resource| covers(&resource, url)) => {
                let said = format!("the resource is {}", found.resource);
                Ok((Some(found), said))
            }
            (Some(ResourceMetadata { resource, .. }), _) => Err(format!(
                "The server calls itself {resource}, which is not {url}, so clients refuse it. Start the gateway with --public-url {}, and have the proxy pass the Host header on.",
                url.origin().ascii_serialization()
            )),
        }
    }

    async fn server(&self, issuer: &str) -> Found<ServerMetadata> {
        let issuer = self.link(issuer)?;
        let usual = well_known(&issuer, "", "oauth-authorization-server", issuer.path());
        let mut places = vec![
            usual.clone(),
            well_known(&issuer, "", "openid-configuration", issuer.path()),
            well_known(&issuer, issuer.path(), "openid-configuration", ""),
        ];
        places.dedup();
        let server: ServerMetadata = first(places).await?.ok_or_else(|| not_forwarded(&usual))?;
        let required = [&server.authorization_endpoint, &server.token_endpoint];
        for endpoint in required.into_iter().chain(&server.registration_endpoint).chain(&server.revocation_endpoint) {
            self.link(endpoint.as_str())?;
        }
        let said = format!("consent is at {}", server.authorization_endpoint);
        Ok((server, said))
    }

    /// A URL that the server named. A remote server must not send us to this machine's own ports.
    fn link(&self, named: &str) -> Result<Url, String> {
        let usable = |link: &Url| is_secure(link) && (is_loopback(self.url) || !is_loopback(link));
        named.parse().ok().filter(usable).ok_or_else(|| {
            format!(
                "The server sends clients to `{named}`, which is no public HTTPS URL. Start the gateway with --public-url {}, and have the proxy pass the Host header on.",
                self.url.origin().ascii_serialization()
            )
        })
    }
}

fn same_issuer(expected: &str, ServerMetadata { issuer, .. }: &ServerMetadata) -> Found<()> {
    if issuer == expected {
        return Ok(((), issuer.clone()));
    }
    Err(format!(
        "The issuer is `{issuer}`, but the resource names `{expected}`. Clients need the two to match exactly. Check --public-url, and that no proxy rewrites or caches the metadata."
    ))
}

fn pkce(server: &ServerMetadata) -> Found<()> {
    let offered = server.code_challenge_methods_supported.iter().any(|method| method == "S256");
    offered.then(|| ((), "S256".to_owned())).ok_or_else(|| {
        "The server doesn't offer PKCE with S256, so clients refuse it. Check that /.well-known/ leads to Superagent."
            .to_owned()
    })
}

fn registration(server: &ServerMetadata) -> Found<Url> {
    server.registration_endpoint.as_ref().map(|endpoint| (endpoint.clone(), endpoint.to_string())).ok_or_else(|| {
        "The server names no registration_endpoint, so a new client can't get an id. Check that /.well-known/ leads to Superagent."
            .to_owned()
    })
}

fn not_forwarded(place: &Url) -> String {
    format!("{place} is not found. The proxy must send the whole host to the gateway, /.well-known/ included.")
}

fn well_known(site: &Url, before: &str, name: &str, after: &str) -> Url {
    let mut url = site.clone();
    url.set_path(&format!("{}/.well-known/{name}{}", before.trim_end_matches('/'), after.trim_end_matches('/')));
    url.set_query(None);
    url
}

/// The document at the first of `places` that is not a 404.
async fn first<T: DeserializeOwned>(places: Vec<Url>) -> Result<Option<T>, String> {
    for place in places {
        let response = send(&place, |http| http.get(place.clone()).header(ACCEPT, "application/json")).await?;
        match response.status() {
            StatusCode::NOT_FOUND => {}
            status if status.is_success() => {
                return serde_json::from_slice(&body(response, DOCUMENT_BYTES).await?).map(Some).map_err(|error| {
                    format!("{place} is not OAuth metadata: {error}. Check that /.well-known/ leads to Superagent.")
                });
            }
            _ => return Err(refusal(response).await),
        }
    }
    Ok(None)
}

fn covers(resource: &Url, url: &Url) -> bool {
    stem(resource) == stem(url) || resource.origin() == url.origin() && resource.path() == "/"
}

/// The parameters of the Bearer challenge, and whatever follows them.
pub fn bearer_challenge(headers: &HeaderMap) -> Option<String> {
    headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok()).find_map(|value| {
        let start = value.to_ascii_lowercase().find("bearer")?;
        Some(value[start + "bearer".len()..].to_owned())
    })
}

pub fn parameter(challenge: &str, name: &str) -> Option<String> {
    let (mut quoted, mut escaped) = (false, false);
    let separates = |c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == ',' && !quoted
    };
    let mut pairs = challenge.split(separates).filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().trim_matches('"').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn a_quoted_value_is_not_taken_for_a_parameter() {
        let challenge = r#" error_description="no \"x\", scope=none", Scope="a b", realm=plain"#;
        assert_eq!(parameter(challenge, "scope").as_deref(), Some("a b"));
        assert_eq!(parameter(challenge, "realm").as_deref(), Some("plain"));
        assert_eq!(parameter(challenge, "error"), None);
    }

    #[test]
    fn a_remote_server_may_name_only_public_https_urls() {
        let walk = Walk { url: &url("https://a.example/mcp"), steps: Vec::new() };
        assert!(walk.link("https://b.example/token").is_ok());
        for named in ["http://a.example/token", "http://127.0.0.1:9227", "https://localhost", "file:///x", ""] {
            assert!(walk.link(named).is_err(), "{named}");
        }
    }

    #[test]
    fn a_resource_covers_its_own_spellings_only() {
        let resource = url("https://a.example/mcp");
        assert!(["https://a.example", "https://A.example/mcp/"].iter().all(|typed| covers(&resource, &url(typed))));
        assert!(!["https://b.example/mcp", "https://a.example/x"].iter().any(|typed| covers(&resource, &url(typed))));
    }
}
