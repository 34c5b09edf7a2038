//! One connection, from its first request to its end.

use std::convert::Infallible;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderValue, Version};
use axum::response::Response;
use futures_util::{FutureExt, StreamExt, TryFutureExt, future, stream};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_io_timeout::TimeoutWriter;

use super::reply::EVENT_STREAM;
use super::routes::Routes;

/// Also how long a kept-alive connection may be idle.
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
/// A caller who reads nothing for this long, with its buffers full, is dropped.
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const HEADER_LIMIT: usize = 16 << 10;

pub async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Routes,
    is_answering: Arc<AtomicBool>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let events = Arc::new(Mutex::new(None));
    let taken = events.clone();
    let service = service_fn(move |request| {
        if let Some(response) = routes.usual_answer(&request) {
            return future::ok(response).left_future();
        }
        let (is_answering, taken) = (is_answering.clone(), taken.clone());
        is_answering.store(true, Ordering::Relaxed);
        let answer = routes.answer(request).map_ok(move |mut response| {
            is_answering.store(false, Ordering::Relaxed);
            *taken.lock().unwrap_or_else(PoisonError::into_inner) = take_events(&mut response);
            response
        });
        answer.boxed().right_future()
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(HEADER_LIMIT).writev(false);
    // A caller such as `nc -N` ends its side once it has asked.
    builder.half_close(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(WRITE_DEADLINE));
    let connection = Box::pin(builder.serve_connection(TokioIo::new(Box::pin(stream)), service).without_shutdown());
    let mut stream = connection.await?.io.into_inner();
    let events = events.lock().unwrap_or_else(PoisonError::into_inner).take();
    let mut events = events.unwrap_or_default().into_data_stream();
    while let Some(text) = events.next().await {
        stream.write_all(&text?).await?;
    }
    Ok(stream.shutdown().await?)
}

/// hyper's buffers would be most of what a watcher costs, so it sends only the head of a stream of events.
/// In HTTP/1.0 a body of unknown length is plain bytes until the connection closes, and anyone can write those.
fn take_events(response: &mut Response) -> Option<Body> {
    response.headers().get(CONTENT_TYPE).filter(|kind| *kind == EVENT_STREAM)?;
    *response.version_mut() = Version::HTTP_10;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    Some(std::mem::replace(response.body_mut(), Body::from_stream(stream::empty::<Result<Bytes, Infallible>>())))
}
