//! An HTTP server on loopback, plain or with TLS, whose answers a test can change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures_util::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Notify, broadcast};
use tokio_rustls::TlsAcceptor;

use super::{Misbehaviour, Saboteur};

/// What it asks for with each 429.
pub const RETRY_AFTER: std::time::Duration = std::time::Duration::from_secs(8);

pub type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

#[derive(Default)]
struct State {
    /// By path, without the query.
    answers: BTreeMap<String, (u16, String)>,
    /// Each request's target and client certificate.
    requests: Vec<(String, Vec<u8>)>,
    /// Each request that had a body: its method, path and content type, and that body.
    writes: Vec<(String, Value)>,
    /// Each `Authorization` header.
    tokens: Vec<String>,
    /// By path: makes the answer from the request's body.
    echoes: BTreeMap<String, fn(Value) -> Value>,
    /// The `Date` of each answer, in place of the present.
    date: Option<&'static str>,
}

#[derive(Clone)]
pub struct Web {
    pub port: u16,
    pub saboteur: Saboteur,
    state: Arc<Mutex<State>>,
    /// A path, and a line for those who watch it.
    events: broadcast::Sender<(String, String)>,
    hang_ups: Arc<Notify>,
}

impl Web {
    pub async fn start(tls: Option<TlsAcceptor>) -> Web {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let web = Web {
            port: listener.local_addr().unwrap().port(),
            saboteur: Saboteur::default(),
            state: Arc::default(),
            events: broadcast::channel(64).0,
            hang_ups: Arc::default(),
        };
        let server = web.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (server, tls) = (server.clone(), tls.clone());
                tokio::spawn(async move {
                    let Some(tls) = tls else { return server.serve(stream, Vec::new()).await };
                    let Ok(stream) = tls.accept(stream).await else { return };
                    let client = stream.get_ref().1.peer_certificates().map(|chain| chain[0].to_vec());
                    server.serve(stream, client.unwrap_or_default()).await;
                });
            }
        });
        web
    }

    pub fn answer(&self, path: &str, code: u16, body: impl ToString) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), (code, body.to_string()));
    }

    pub fn echo(&self, path: &str, answer: fn(Value) -> Value) {
        self.state.lock().unwrap().echoes.insert(path.to_owned(), answer);
    }

    pub fn set_date(&self, date: &'static str) {
        self.state.lock().unwrap().date = Some(date);
    }

    pub fn writes(&self) -> Vec<(String, Value)> {
        self.state.lock().unwrap().writes.clone()
    }

    pub fn end_watches(&self) {
        let _ = self.events.send(Default::default());
    }

    /// Closes every open connection.
    pub fn hang_up(&self) {
        self.hang_ups.notify_waiters();
    }

    pub fn misbehave(&self, how: Option<Misbehaviour>) {
        self.saboteur.misbehave(how);
    }

    pub fn announce(&self, path: &str, event: impl ToString) {
        self.events.send((path.to_owned(), event.to_string() + "\n")).unwrap();
    }

    pub fn requests(&self) -> Vec<(String, Vec<u8>)> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn has_seen_token(&self, token: &str) -> bool {
        self.state.lock().unwrap().tokens.contains(&format!("Bearer {token}"))
    }

    pub fn count(&self, part: &str) -> usize {
        self.requests().iter().filter(|(target, _)| target.contains(part)).count()
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + 'static, client: Vec<u8>) {
        let (stream, service) =
            (self.saboteur.before(stream, b""), service_fn(|request| self.respond(request, &client)));
        tokio::select! {
            _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
            () = self.hang_ups.notified() => {}
        }
    }

    async fn respond(&self, request: Request<Incoming>, client: &[u8]) -> Result<Response<Body>, Infallible> {
        let (target, path) = (request.uri().to_string(), request.uri().path().to_owned());
        let events = self.events.subscribe();
        self.state
            .lock()
            .unwrap()
            .tokens
            .extend(request.headers().get("authorization").map(|it| it.to_str().unwrap().to_owned()));
        let head = format!("{} {path} {:?}", request.method(), request.headers().get("content-type"));
        let sent = request
            .into_body()
            .collect()
            .await
            .ok()
            .and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
        let answer = {
            let mut state = self.state.lock().unwrap();
            state.writes.extend(sent.clone().map(|sent| (head, sent)));
            let echo = state.echoes.get(&path).zip(sent).map(|(answer, sent)| (200, answer(sent).to_string()));
            state.requests.push((target.clone(), client.to_vec()));
            echo.or(state.answers.get(&path).cloned()).unwrap_or((404, String::new()))
        };
        let chunks = match () {
            _ if self.saboteur.is_endless() => stream::repeat("x".repeat(65536)).boxed(),
            _ if target.contains("watch=true") && answer.0 == 200 => {
                let all = stream::unfold(events, |mut events| async { Some((events.recv().await.ok()?, events)) });
                all.take_while(|(of, _)| std::future::ready(!of.is_empty()))
                    .filter_map(move |(of, line)| std::future::ready((of == path).then_some(line)))
                    .boxed()
            }
            _ => stream::iter([answer.1]).boxed(),
        };
        let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into()))).boxed());
        let mut response = Response::builder().status(answer.0);
        if let Some(date) = self.state.lock().unwrap().date {
            response = response.header("date", date);
        }
        if answer.0 == 429 {
            response = response.header("retry-after", RETRY_AFTER.as_secs());
        }
        Ok(response.body(body).unwrap())
    }
}
