//! The input is two lines: a URL that the server knows, and one that a request names.

#![no_main]

use url::Url;

#[path = "../../../auth/src/redirect.rs"]
mod redirect;
#[path = "../../../auth/src/site.rs"]
mod site;

fn check_redirect(registered: &str, asked: &str) {
    let Some(asked) = redirect::parse(asked) else { return };
    // The browser is sent to the URL as it is written out again.
    assert_eq!(Url::parse(asked.as_str()).as_ref(), Ok(&asked));
    assert!(!["javascript", "data", "file"].contains(&asked.scheme()));
    if redirect::matches(registered, &asked) {
        let known = Url::parse(registered).unwrap();
        assert_eq!(
            (known.scheme(), known.host(), known.path(), known.query()),
            (asked.scheme(), asked.host(), asked.path(), asked.query())
        );
        assert!(known.port() == asked.port() || redirect::is_loopback(&asked));
    }
}

fn check_resource(public_url: &str, resource: &str) {
    let Ok(origin) = site::parse_public_url(public_url) else { return };
    assert_eq!(site::parse_public_url(&origin).as_ref(), Ok(&origin));
    let ours = format!("{origin}/mcp");
    let site = site::Site { origin: (*origin).into(), issuer: (*origin).into(), audiences: [ours.clone()].into() };
    assert_eq!(site.audience(&ours), Some(&*ours));
    if site.audience(resource).is_some() {
        let url = Url::parse(resource).unwrap();
        assert_eq!(url.origin().ascii_serialization(), origin);
        assert!(["", "/mcp"].contains(&url.path().trim_end_matches('/')));
        assert_eq!((url.username(), url.query(), url.fragment()), ("", None, None));
    }
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (known, named) = input.split_once('\n').unwrap_or((input, input));
    check_redirect(known, named);
    check_resource(known, named);
});
