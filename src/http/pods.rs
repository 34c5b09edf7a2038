//! `/v1/pods`: the pods that have not started, and whose fault that is.

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use super::caller::{Audience, Caller};
use super::reply::{json, refuse};
use crate::facts::cluster::pod_named;
use crate::render::ErrorCode;

pub async fn pods(State(caller): State<Caller>, name: Option<Path<(String, String)>>, headers: HeaderMap) -> Response {
    if caller.audience() == Audience::Remote {
        return refuse(&headers, ErrorCode::Forbidden, "other hosts may not see pods, unless http.remote-detail is on");
    }
    let only = match name.map(|Path((namespace, name))| pod_named(&format!("{namespace}/{name}"))).transpose() {
        Ok(only) => only,
        Err(why) => return refuse(&headers, ErrorCode::BadRequest, &why),
    };
    match caller.monitor.pods(only.as_deref()) {
        Ok(list) if caller.audience() == Audience::Root => json(StatusCode::OK, &list),
        Ok(list) => json(StatusCode::OK, &list.without_quotes()),
        Err(why) => refuse(&headers, ErrorCode::CannotProbe, &why),
    }
}
