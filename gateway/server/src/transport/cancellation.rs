//! `notifications/cancelled` over HTTP. With no sessions it arrives as a request of its own, which
//! rmcp can't connect with the call that it means.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, RequestId};
use tokio_util::sync::CancellationToken;

use super::error_message;

pub(super) const CANCELLED: ErrorCode = ErrorCode(-32800);
pub(super) const WAS_CANCELLED: &str = "The request was cancelled.";

type Key = (String, RequestId);

/// The requests under way, by connection and id.
#[derive(Default)]
pub(super) struct Cancellable(Mutex<HashMap<Key, Vec<Arc<CancellationToken>>>>);

struct Listed(Arc<Cancellable>, Key, Arc<CancellationToken>);

impl Cancellable {
    /// If the request is cancelled, `work` or the stream that it gave is dropped, as if its client had hung up.
    pub async fn run(
        self: &Arc<Self>,
        connection: &str,
        id: RequestId,
        work: impl Future<Output = Response>,
    ) -> Response {
        let listed = Listed(Arc::clone(self), (connection.to_owned(), id), Arc::default());
        self.0.lock().entry(listed.1.clone()).or_default().push(Arc::clone(&listed.2));
        match listed.2.run_until_cancelled(work).await {
            Some(response) if response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "text/event-stream") => {
                response.map(|events| Body::from_stream(events.into_data_stream().take_until(listed.cancelled())))
            }
            Some(response) => response,
            None => Json(error_message(&serde_json::json!(listed.1.1), CANCELLED, WAS_CANCELLED)).into_response(),
        }
    }

    /// Two chats on one connection may be using the same id. Then neither is cancelled.
    pub fn cancel(&self, connection: &str, id: RequestId) {
        if let Some([only]) = self.0.lock().get(&(connection.to_owned(), id)).map(Vec::as_slice) {
            only.cancel();
        }
    }
}

impl Listed {
    async fn cancelled(self) {
        self.2.cancelled().await;
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Self(all, key, own) = self;
        let mut all = all.0.lock();
        if let Some(mut others) = all.remove(key) {
            others.retain(|token| !Arc::ptr_eq(token, own));
            all.extend((!others.is_empty()).then(|| (key.clone(), others)));
        }
    }
}
