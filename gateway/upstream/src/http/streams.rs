//! Event streams, and their resumption.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::HeaderValue;
use reqwest::{Method, Response};
use superagent_core::Result;

use super::Endpoint;
use crate::link::Link;
use crate::pace::Pace;
use crate::sse;

/// Tries in a row that bring no new event.
const FRUITLESS: usize = 3;
const PAUSE: Duration = Duration::from_millis(250);
/// The range in which a server's own `retry` is followed.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(30));

/// How far a stream was read.
#[derive(Default)]
struct Place {
    last_event: Option<HeaderValue>,
    pause: Option<Duration>,
    broke: Option<String>,
}

impl Link {
    /// Reads a request's stream up to its reply.
    pub(super) async fn follow(self: &Arc<Self>, endpoint: &Endpoint, id: u64, response: Response) -> Result<()> {
        let mut place = Place::default();
        self.read_resuming(endpoint, response, Some(id), &mut place).await;
        match place.broke {
            _ if !self.requests.lock().contains_key(&id) => Ok(()),
            Some(why) => Err(self.cut_off(id, &format!("broke off its reply: {}.", self.quoted(&why)))),
            None => Err(self.cut_off(id, "hung up without a reply.")),
        }
    }

    /// Reads the stream of what belongs to no request. False if the server offers none.
    pub async fn hear_session(self: &Arc<Self>, endpoint: &Endpoint) -> bool {
        let Ok(response) = self.get(endpoint, None).await else { return true };
        if !response.status().is_success() || !sse::is_stream(&response) {
            // 409 means that it has yet to notice the end of our last stream.
            return matches!(response.status().as_u16(), 409 | 429 | 502..=504);
        }
        self.notices.confirmed.send_replace(());
        self.read_resuming(endpoint, response, None, &mut Place::default()).await;
        true
    }

    async fn get(&self, endpoint: &Endpoint, after: Option<&HeaderValue>) -> Result<Response> {
        let mut headers = self.session_headers(endpoint);
        if let Some(after) = after {
            headers.insert("last-event-id", after.clone());
        }
        self.deliver(endpoint, Method::GET, headers, None).await
    }

    async fn read_resuming(self: &Arc<Self>, endpoint: &Endpoint, first: Response, id: Option<u64>, place: &mut Place) {
        let (mut response, mut fruitless) = (Some(first), 0);
        loop {
            let before = place.last_event.clone();
            if let Some(response) = response
                && self.read(response, id, place).await
            {
                return;
            }
            fruitless = if place.last_event == before { fruitless + 1 } else { 0 };
            if place.last_event.is_none() || fruitless >= FRUITLESS || self.is_stateless() {
                return;
            }
            tokio::time::sleep(place.pause.unwrap_or(PAUSE)).await;
            response = match self.get(endpoint, place.last_event.as_ref()).await {
                Ok(refusal) if refusal.status().is_client_error() => return,
                resumed => resumed.ok().filter(|it| it.status().is_success() && sse::is_stream(it)),
            };
            // A server that has its client poll may have nothing new for a long time.
            if response.is_some() && place.pause.is_some() && place.broke.is_none() {
                fruitless = 0;
            }
        }
    }

    /// True if the request has ended.
    async fn read(self: &Arc<Self>, response: Response, id: Option<u64>, place: &mut Place) -> bool {
        let (mut events, mut pace) = (sse::events(response), Pace::default());
        place.broke = None;
        while let Some(event) = events.next().await {
            let Ok(event) = event.map_err(|why| place.broke = Some(why)) else { break };
            if let Some(event_id) = event.id.filter(|id| !id.is_empty()) {
                place.last_event = event_id.try_into().ok();
            }
            place.pause = event.retry.map(|ms| Duration::from_millis(ms).clamp(PAUSES.0, PAUSES.1)).or(place.pause);
            let data = event.data.unwrap_or_default();
            if !self.receive(data.as_bytes(), id) {
                pace.spend(data.len()).await;
            } else if id.is_some_and(|id| !self.requests.lock().contains_key(&id)) {
                return true;
            }
        }
        false
    }
}
