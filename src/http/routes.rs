//! What each route answers.

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::ALLOW;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use futures_util::FutureExt;

use super::caller::{Audience, Caller, reveal};
use super::control::{self, Orders};
use super::query::Query;
use super::reply::{json, refuse, text, wants_json};
use super::{CONFIG_HEADER, changes, pods, waiting};
use crate::base::clock::Moment;
use crate::monitor::Monitor;
use crate::render::metrics::Detail;
use crate::render::{self, Answer, ErrorCode};
use crate::report::{Target, Verdict};

const READY: [&str; 2] = ["/ready", "/readyz"];
const ROUTES: &str =
    "/ready /ready/STAGE /ready/CHECK /v1/report /v1/pods /v1/history /v1/watch /v1/checks /livez /metrics";
const STOPPING: &str = "nodeready is stopping";

pub fn router(monitor: &Monitor, audience: Audience, orders: &Orders) -> Router {
    let read_only =
        |route: MethodRouter<Caller>| route.options(async || (StatusCode::NO_CONTENT, [(ALLOW, "GET, HEAD, OPTIONS")]));
    let mut router = Router::new();
    for base in READY {
        router = router
            .route(base, read_only(get(ready)))
            .route(&format!("{base}/"), read_only(get(ready)))
            .route(&format!("{base}/{{name}}"), read_only(get(ready)));
    }
    let router = router
        .route("/v1/report", read_only(get(report)))
        .route("/v1/pods", read_only(get(pods::pods)))
        .route("/v1/pods/{namespace}/{name}", read_only(get(pods::pods)))
        .route("/v1/history", read_only(get(changes::history)))
        .route("/v1/watch", read_only(get(changes::watch)))
        .route("/v1/checks", read_only(get(checks)))
        .route("/livez", read_only(get(livez)))
        .route("/metrics", read_only(get(metrics)))
        .fallback(async |headers: HeaderMap| {
            refuse(&headers, ErrorCode::NotFound, &format!("no such route; try {ROUTES}"))
        })
        .method_not_allowed_fallback(async |headers: HeaderMap| {
            refuse(&headers, ErrorCode::MethodNotAllowed, "use GET, HEAD or OPTIONS")
        })
        .with_state(Caller { monitor: monitor.clone(), audience });
    if audience == Audience::Root { router.merge(control::router(orders)) } else { router }
}

async fn ready(State(caller): State<Caller>, name: Option<Path<String>>, uri: Uri, headers: HeaderMap) -> Response {
    let (query, verdict) = match caller.answer(&uri, name.map(|Path(name)| name)).await {
        Ok(answer) => answer,
        Err((code, why)) => return refuse(&headers, code, &why),
    };
    let code = if verdict.report.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    if wants_json(&headers) {
        return json(code, &Answer::of(&verdict));
    }
    text(code, if query.verbose { render::verbose_body(&verdict) } else { render::body(&verdict) })
}

async fn report(State(caller): State<Caller>, uri: Uri, headers: HeaderMap) -> Response {
    let mut response = match caller.answer(&uri, None).await {
        Ok((_, verdict)) => json(StatusCode::OK, &Answer::of(&verdict)),
        Err((code, why)) => return refuse(&headers, code, &why),
    };
    let digest =
        HeaderValue::try_from(caller.monitor.config().digest()).ok().filter(|_| caller.audience() != Audience::Remote);
    response.headers_mut().extend(digest.map(|digest| (HeaderName::from_static(CONFIG_HEADER), digest)));
    response
}

async fn checks(State(caller): State<Caller>) -> Response {
    json(StatusCode::OK, &render::catalogue(caller.monitor.config().custom_checks(), None))
}

async fn metrics(State(Caller { monitor, .. }): State<Caller>) -> Response {
    let snapshot = monitor.latest();
    let stale = (!snapshot.is_current()).then(|| snapshot.report.stale());
    let (timings, config_is_current) = (monitor.timings(), *monitor.config_is_current.borrow());
    let body = monitor.with_facts(|facts| {
        let detail = Detail { facts, timings, config_is_current, now: Moment::now() };
        render::metrics::metrics(stale.as_ref().unwrap_or(&snapshot.report), Some(&detail))
    });
    super::reply::metrics(body)
}

async fn livez(State(caller): State<Caller>) -> Response {
    if caller.monitor.latest().is_current() {
        text(StatusCode::OK, "ok")
    } else {
        text(StatusCode::SERVICE_UNAVAILABLE, "the checks have stopped\n")
    }
}

impl Caller {
    /// `name` is the stage or check in the path.
    async fn answer(&self, uri: &Uri, name: Option<String>) -> Result<(Query, Verdict), (ErrorCode, String)> {
        let mut query = Query::parse(uri.query().unwrap_or_default()).map_err(|why| (ErrorCode::BadRequest, why))?;
        query.selection.verify(&self.monitor.latest().report).map_err(|why| (ErrorCode::BadRequest, why))?;
        if let Some(name) = name {
            query.selection.target = Target::named(&name).unwrap_or(Target::Check(name));
            query.selection.target.verify(&self.monitor.latest().report).map_err(|why| (ErrorCode::NotFound, why))?;
        }
        if query.fresh && self.audience == Audience::Root {
            self.monitor.note_root();
        }
        let mut is_stopping = self.monitor.is_stopping.subscribe();
        let verdict = tokio::select! {
            verdict = waiting::verdict(&self.monitor, &query) => verdict,
            _ = is_stopping.wait_for(|is_stopping| *is_stopping).map(drop) => return Err((ErrorCode::Stopping, STOPPING.into())),
        };
        Ok((query, Verdict { report: reveal(verdict.report, self.audience()), ..verdict }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::tests::{KUBELET, World};
    use crate::config::keys;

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

    #[tokio::test]
    async fn another_host_sees_no_pod() {
        let caller = Caller { monitor: Monitor::without_probes(&Default::default()), audience: Audience::Remote };
        assert_eq!(crate::http::pods::pods(State(caller), None, Default::default()).await.status(), 403);
    }
}
