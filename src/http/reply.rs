//! The forms of an answer.

use axum::body::Body;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;

use crate::render::{self, ErrorCode};

pub fn respond(code: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
    headers.insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    response
}

pub fn wants_json(headers: &HeaderMap) -> bool {
    headers.get_all(ACCEPT).iter().any(|accept| accept.to_str().is_ok_and(|accept| accept.contains("application/json")))
}

pub fn text(code: StatusCode, body: impl Into<Body>) -> Response {
    respond(code, "text/plain; charset=utf-8", body)
}

pub fn json(code: StatusCode, body: &impl serde::Serialize) -> Response {
    respond(code, "application/json", render::json(body))
}

pub fn refuse(headers: &HeaderMap, code: ErrorCode, why: &str) -> Response {
    let status = match code {
        ErrorCode::NotFound => StatusCode::NOT_FOUND,
        ErrorCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        ErrorCode::Forbidden => StatusCode::FORBIDDEN,
        ErrorCode::Stopping | ErrorCode::CannotProbe => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    };
    if wants_json(headers) { json(status, &render::error(code, why)) } else { text(status, format!("{why}\n")) }
}

pub fn metrics(body: String) -> Response {
    respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", body)
}
