//! What each route answers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::control::{self, Orders};
use super::query::Query;
use super::{Audience, CONFIG_HEADER};
use crate::base::clock::{Moment, Tick};
use crate::config::keys;
use crate::monitor::{Monitor, Snapshot};
use crate::render;
use crate::render::metrics::Detail;
use crate::report::{Readiness, Report, Selection, Target, Verdict};

/// A snapshot is made at least every 25 s. One this old means that the daemon has stopped judging.
const SNAPSHOT_LIFE: Duration = Duration::from_secs(35);
const READY: [&str; 2] = ["/ready", "/readyz"];
const ROUTES: &str = "/ready /ready/STAGE /ready/CHECK /v1/report /v1/history /livez /metrics";

#[derive(Clone)]
struct Caller {
    monitor: Monitor,
    audience: Audience,
}

/// What a listener's callers of one audience are served by.
#[derive(Clone)]
pub struct Routes(Arc<Shared>);

struct Shared {
    caller: Caller,
    router: TowerToHyperService<Router>,
    usual: Mutex<UsualAnswer>,
}

/// The answer to a bare `/ready`, after the time of the snapshot and the audience that it is for.
type UsualAnswer = (Option<(Tick, Audience)>, StatusCode, Bytes);

impl Routes {
    pub fn new(monitor: &Monitor, audience: Audience, orders: &Orders) -> Routes {
        let caller = Caller { monitor: monitor.clone(), audience };
        let router =
            if audience == Audience::Root { router(&caller).merge(control::router(orders)) } else { router(&caller) };
        Routes(Arc::new(Shared { router: TowerToHyperService::new(router), caller, usual: Mutex::default() }))
    }

    /// Nearly every request is a bare `/ready`, so that one is worded once a snapshot and skips the router.
    pub fn usual_answer(&self, request: &Request<Incoming>) -> Option<Response> {
        let (Shared { caller, usual, .. }, uri) = (&*self.0, request.uri());
        let is_bare = request.method() == Method::GET && READY.contains(&uri.path()) && uri.query().is_none();
        let snapshot = caller.monitor.latest();
        if !is_bare || wants_json(request.headers()) || !is_current(&snapshot) {
            return None;
        }
        let mut usual = usual.lock().unwrap_or_else(PoisonError::into_inner);
        let key = Some((snapshot.made, caller.audience()));
        if usual.0 != key {
            let verdict = caller.reveal(Selection::default().apply(&snapshot.report));
            *usual = (key, code_of(&verdict), render::body(&verdict).into());
        }
        Some(text(usual.1, usual.2.clone()))
    }

    pub fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        self.0.router.call(request)
    }
}

fn router(caller: &Caller) -> Router {
    let read_only =
        |route: MethodRouter<Caller>| route.options(async || (StatusCode::NO_CONTENT, [(ALLOW, "GET, HEAD, OPTIONS")]));
    let mut router = Router::new();
    for base in READY {
        router = router
            .route(base, read_only(get(ready)))
            .route(&format!("{base}/"), read_only(get(ready)))
            .route(&format!("{base}/{{name}}"), read_only(get(ready)));
    }
    router
        .route("/v1/report", read_only(get(report)))
        .route("/v1/history", read_only(get(history)))
        .route("/livez", read_only(get(livez)))
        .route("/metrics", read_only(get(metrics)))
        .fallback(async || text(StatusCode::NOT_FOUND, format!("no such route; try {ROUTES}\n")))
        .with_state(caller.clone())
}

fn respond(code: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    response
}

fn code_of(verdict: &Verdict) -> StatusCode {
    if verdict.report.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

fn wants_json(headers: &HeaderMap) -> bool {
    headers.get_all(ACCEPT).iter().any(|accept| accept.to_str().is_ok_and(|accept| accept.contains("application/json")))
}

fn text(code: StatusCode, body: impl Into<Body>) -> Response {
    respond(code, "text/plain; charset=utf-8", body)
}

fn json(code: StatusCode, body: &impl serde::Serialize) -> Response {
    respond(code, "application/json", render::json(body))
}

async fn ready(State(caller): State<Caller>, name: Option<Path<String>>, uri: Uri, headers: HeaderMap) -> Response {
    let mut query = match caller.read_query(&uri) {
        Ok(query) => query,
        Err(why) => return text(StatusCode::BAD_REQUEST, why + "\n"),
    };
    let target = |Path(name): Path<String>| {
        let target = Target::named(&name).unwrap_or(Target::Check(name));
        target.verify(&caller.monitor.latest().report).map(|()| target)
    };
    query.selection.target = match name.map(target).transpose() {
        Ok(target) => target.unwrap_or(query.selection.target),
        Err(why) => return text(StatusCode::NOT_FOUND, why + "\n"),
    };
    let verdict = caller.answer(&query).await;
    let code = code_of(&verdict);
    if wants_json(&headers) {
        return json(code, &verdict.report);
    }
    text(code, if query.verbose { render::verbose_body(&verdict) } else { render::body(&verdict) })
}

async fn report(State(caller): State<Caller>, uri: Uri) -> Response {
    match caller.read_query(&uri) {
        Ok(query) => {
            let mut response = json(StatusCode::OK, &caller.answer(&query).await.report);
            let digest = HeaderValue::try_from(caller.monitor.config().digest()).ok();
            response.headers_mut().extend(
                digest
                    .map(|digest| (HeaderName::from_static(CONFIG_HEADER), digest))
                    .filter(|_| caller.audience() != Audience::Remote),
            );
            response
        }
        Err(why) => text(StatusCode::BAD_REQUEST, why + "\n"),
    }
}

async fn history(State(caller): State<Caller>) -> Response {
    let mut changes = (*caller.monitor.latest().changes).clone();
    for change in changes.iter_mut().filter(|_| caller.audience() == Audience::Remote) {
        (change.summary, change.reason) = Default::default();
    }
    json(StatusCode::OK, &json!({ "schema": 1, "changes": changes }))
}

async fn metrics(State(Caller { monitor, .. }): State<Caller>) -> Response {
    let snapshot = monitor.latest();
    let doubted = (!is_current(&snapshot)).then(|| snapshot.report.doubted());
    let (timings, config_is_current) = (monitor.timings(), *monitor.config_is_current.borrow());
    let body = monitor.with_facts(|facts| {
        let detail = Detail { facts, timings, config_is_current, now: Moment::now() };
        render::metrics::metrics(doubted.as_ref().unwrap_or(&snapshot.report), Some(&detail))
    });
    respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", body)
}

async fn livez(State(caller): State<Caller>) -> Response {
    if is_current(&caller.monitor.latest()) {
        text(StatusCode::OK, "ok".to_owned())
    } else {
        text(StatusCode::SERVICE_UNAVAILABLE, "the checks have stopped\n".to_owned())
    }
}

fn is_current(snapshot: &Snapshot) -> bool {
    Tick::now().since(snapshot.made) < SNAPSHOT_LIFE
}

impl Caller {
    /// It follows a reload at once, on open connections too.
    fn audience(&self) -> Audience {
        match self.audience {
            Audience::Remote if self.monitor.config().is_on(&keys::HTTP_REMOTE_DETAIL) => Audience::Local,
            audience => audience,
        }
    }

    fn read_query(&self, uri: &Uri) -> Result<Query, String> {
        let query = Query::parse(uri.query().unwrap_or_default())?;
        query.selection.verify(&self.monitor.latest().report).map(|()| query)
    }

    async fn answer(&self, query: &Query) -> Verdict {
        let (deadline, selection) = (Instant::now() + query.wait, &query.selection);
        let mut snapshots = self.monitor.subscribe();
        let mut asked = None;
        if query.fresh {
            if self.audience == Audience::Root {
                self.monitor.note_root();
            }
            asked = Some(self.monitor.refresh_for(selection, query.fresh_limit.unwrap_or(Duration::MAX)).await);
        }
        // Hundreds may be waiting, so none of them copies a report until it has its answer.
        let snapshot = loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let is_fresh = asked.is_none_or(|asked| snapshot.is_fresh_for(selection, asked));
            let is_ready = is_fresh && is_current(&snapshot) && selection.state(&snapshot.report) == Readiness::Ready;
            if is_ready
                || Instant::now() >= deadline
                || !matches!(timeout_at(deadline, snapshots.changed()).await, Ok(Ok(())))
            {
                break snapshot;
            }
        };
        self.reveal(match asked {
            _ if !is_current(&snapshot) => selection.apply(&snapshot.report.doubted()),
            Some(asked) => selection.apply(&snapshot.report_since(asked, selection)),
            None => selection.apply(&snapshot.report),
        })
    }

    fn reveal(&self, verdict: Verdict) -> Verdict {
        Verdict { report: reveal(verdict.report, self.audience()), ..verdict }
    }
}

fn reveal(report: Report, audience: Audience) -> Report {
    match audience {
        Audience::Root => report,
        Audience::Local => report.without_quotes(),
        Audience::Remote => {
            let mut report = report.without_quotes();
            (report.node, report.layout, report.role, report.system) = Default::default();
            for entry in &mut report.checks {
                (entry.reason, entry.summary, entry.evidence, entry.fix, entry.commands, entry.measurements) =
                    Default::default();
            }
            report
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::tests::{KUBELET, World};

    #[test]
    fn another_host_learns_only_ids_and_statuses() {
        let mut world = World::healthy();
        world.die(KUBELET, "Error: unknown flag: --private");
        let report = world.report();
        let shown = render::json(&reveal(report.clone(), Audience::Remote));
        assert!(shown.contains(r#""status": "fail""#), "{shown}");
        for detail in ["private", "UnknownFlag", "n1", "kubeadm", ".service\"", "127.0.0.1"] {
            assert!(render::json(&report).contains(detail) && !shown.contains(detail), "{detail}");
        }
    }

    #[tokio::test]
    async fn another_host_gets_every_metric_and_loses_detail_at_a_reload() {
        let with = |is_on| {
            let mut config = crate::config::Config::default();
            config.set(keys::HTTP_REMOTE_DETAIL.name, crate::config::Value::Switch(is_on), "test");
            config
        };
        let caller = Caller { monitor: Monitor::without_probes(&with(true)), audience: Audience::Remote };
        assert_eq!(caller.audience(), Audience::Local);
        caller.monitor.reconfigure(with(false));
        assert_eq!(caller.audience(), Audience::Remote);
        let body = axum::body::to_bytes(metrics(State(caller)).await.into_body(), usize::MAX).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains("nodeready_config_reload_successful 1"));
    }
}
