//! Server-sent events, of a bounded size.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::{Sse, SseStream};

use crate::MESSAGE_BYTES;

pub fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase());
    kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

pub fn events(response: Response) -> BoxStream<'static, Result<Sse, String>> {
    // The parser would buffer an event of any size.
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&pending);
    let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url())).map(move |chunk| {
        let chunk = chunk?;
        let fits = counted.fetch_add(chunk.len(), Ordering::Relaxed) <= MESSAGE_BYTES;
        if fits { Ok(chunk) } else { Err(io::Error::other(format!("an event is over {} MiB", MESSAGE_BYTES >> 20))) }
    });
    let events = SseStream::from_bytes_stream(chunks).inspect_ok(move |_| pending.store(0, Ordering::Relaxed));
    events.map_err(|error| error.to_string()).boxed()
}
