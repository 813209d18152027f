//! The messages in an HTTP response: one JSON body, or a stream of events.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use reqwest::Response;
use superagent_upstream::{MESSAGE_BYTES, sse, web};

use super::message::Message;

pub fn of(response: Response) -> BoxStream<'static, Result<Message, String>> {
    if sse::is_stream(&response) { events(response) } else { stream::once(whole(response)).boxed() }
}

async fn whole(response: Response) -> Result<Message, String> {
    let (url, status, headers) = (response.url().clone(), response.status(), response.headers().clone());
    let body = web::body(response, MESSAGE_BYTES).await?;
    let explained = web::explain(&url, status, &headers, &body);
    Message::from_gateway(body).ok_or(explained)
}

fn events(response: Response) -> BoxStream<'static, Result<Message, String>> {
    let messages = sse::events(response).try_filter_map(|event| {
        std::future::ready(Ok(event.data.and_then(|data| Message::from_gateway(data.into_bytes()))))
    });
    messages.map_err(|error| format!("The gateway's reply broke off: {error}.")).boxed()
}
