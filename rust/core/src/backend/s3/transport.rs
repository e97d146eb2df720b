//! The HTTP client under the S3 library. It times out only on silence, and notes which changes went unanswered.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, PutPayload};
use reqwest::StatusCode;
use tokio::sync::Notify;
use tower_http::timeout::TimeoutBody;

const SLICE: usize = 32 << 10;
/// The system's buffers take up to this much of an upload at once, and pass it on unseen.
const BUFFERED: usize = 8 << 20;
/// What they hold gets the time that this many bytes a second would take.
const SLOWEST_RATE: f64 = 32_000.0;

/// Goes with a request, and is set if any attempt at it may have taken effect without saying so.
#[derive(Clone, Default)]
pub struct Unanswered(Arc<AtomicBool>);

impl Unanswered {
    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

#[derive(Debug)]
pub struct Connector {
    /// Counts the changes that may still be on their way to the server.
    pub failed_changes: Arc<AtomicU64>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let silence = options.get_config_value(&ClientConfigKey::ReadTimeout).unwrap_or_default();
        let silence = humantime::parse_duration(&silence).map_err(|_| object_store::Error::Generic {
            store: "S3",
            source: "read_timeout is not a time such as 90s".into(),
        })?;
        // The library's own limit would also run while an upload is making progress.
        let client = ReqwestConnector::default().connect(&options.clone().with_read_timeout_disabled())?;
        Ok(HttpClient::new(Transport { client, silence, failed_changes: self.failed_changes.clone() }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    silence: Duration,
    failed_changes: Arc<AtomicU64>,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_change = !request.method().is_safe();
        let unanswered = request.extensions().get::<Unanswered>().cloned();
        let result = self.send(request).await;
        let (may_have_happened, may_still_happen) = match &result {
            Ok(response) => {
                let failed = response.status().is_server_error();
                (failed, failed && response.status() != StatusCode::SERVICE_UNAVAILABLE)
            }
            Err(error) => (error.kind() != HttpErrorKind::Connect, error.kind() != HttpErrorKind::Connect),
        };
        if is_change && may_still_happen {
            self.failed_changes.fetch_add(1, SeqCst);
        }
        if may_have_happened && let Some(unanswered) = unanswered {
            unanswered.0.store(true, SeqCst);
        }
        match result {
            Ok(response) => Ok(self.prepare(response)),
            // The store copes with a repeat of any request, so the library may make one.
            Err(error) if error.kind() == HttpErrorKind::Interrupted => {
                Err(HttpError::new(HttpErrorKind::Request, error))
            }
            Err(error) => Err(error),
        }
    }
}

impl Transport {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, mut body) = request.into_parts();
        let progress = Arc::new(Notify::new());
        let size = body.content_length();
        if size > SLICE {
            let mut slices = Vec::new();
            while let Some(frame) = body.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                for chunk in data.chunks(SLICE) {
                    let slice = Slice { bytes: data.slice_ref(chunk), sent: progress.clone() };
                    slices.push(Bytes::from_owner(slice));
                }
            }
            body = PutPayload::from_iter(slices).into();
        }
        let response = self.client.execute(HttpRequest::from_parts(head, body));
        let mut response = std::pin::pin!(response);
        let drain = Duration::from_secs_f64(f64::from(size.min(BUFFERED) as u32) / SLOWEST_RATE);
        loop {
            tokio::select! {
                response = &mut response => return response,
                () = progress.notified() => {}
                () = tokio::time::sleep(self.silence.saturating_add(drain)) => return Err(silent()),
            }
        }
    }

    fn prepare(&self, mut response: HttpResponse) -> HttpResponse {
        // S3 answers 409 when two changes of one key meet, and wants a repeat. The library would report
        // that the object exists.
        if response.status() == StatusCode::CONFLICT {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        response.map(|body| {
            let body = TimeoutBody::new(self.silence, body);
            HttpResponseBody::new(
                body.map_err(|error| error.downcast().map_or_else(|_| silent(), |error| *error)),
            )
        })
    }
}

fn silent() -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, io::Error::other("the server has stopped answering"))
}

/// A part of an upload. The connection drops it once it is sent, which is the only sign of progress.
struct Slice {
    bytes: Bytes,
    sent: Arc<Notify>,
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Slice {
    fn drop(&mut self) {
        self.sent.notify_one();
    }
}
