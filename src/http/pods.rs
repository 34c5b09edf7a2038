//! `/v1/pods`: the pods that have not started, and whose fault that is.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use super::caller::{Audience, Caller};
use super::reply::{json, refuse};
use crate::base::clock::Moment;
use crate::facts::cluster::pod_named;
use crate::render::ErrorCode;
use crate::report::{Known, Pods};

pub async fn pods(State(caller): State<Caller>, name: Option<Path<(String, String)>>, headers: HeaderMap) -> Response {
    if caller.audience() == Audience::Remote {
        return refuse(&headers, ErrorCode::Forbidden, "other hosts may not see pods, unless http.remote-detail is on");
    }
    let only = match name.map(|Path((namespace, name))| pod_named(&format!("{namespace}/{name}"))).transpose() {
        Ok(only) => only,
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, &why),
    };
    let (snapshot, now) = (caller.monitor.latest(), Moment::now());
    let list = caller.monitor.with_facts(|facts| {
        let known = Known { facts, config: &facts.config, starts: &snapshot.starts, report: &snapshot.report, now };
        Pods::of(known, only.as_deref())
    });
    match list {
        Ok(mut list) => {
            list.pods.iter_mut().for_each(|pod| _ = pod.error.take_if(|_| caller.audience() != Audience::Root));
            json(StatusCode::OK, &list)
        }
        Err(why) => refuse(&headers, ErrorCode::CannotProbe, &why),
    }
}
