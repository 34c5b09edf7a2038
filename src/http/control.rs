//! What root may tell the daemon, through the control socket alone.

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use tokio::sync::{mpsc, oneshot};

use crate::base::Redacted;
use crate::facts::starts::Canary;

pub const RELOAD: &str = "/v1/reload";

pub const CANARY: &str = "/v1/canary";
pub const SILENCES: &str = "/v1/silences";

pub enum Order {
    Reload,
    /// The result of one that root has run.
    NoteCanary(Canary),
    /// Their file has changed.
    ReadSilences,
}

/// Each with where its outcome goes.
pub type Orders = mpsc::Sender<(Order, oneshot::Sender<Result<(), String>>)>;

pub fn router(orders: &Orders) -> Router {
    let note_canary = async |State(orders), body: Bytes| match serde_json::from_slice(&body) {
        Ok(canary) => pass_on(orders, Order::NoteCanary(canary)).await,
        Err(_) => (StatusCode::BAD_REQUEST, "that is no canary's result".to_owned()),
    };
    Router::new()
        .route(RELOAD, post(async |State(orders)| pass_on(orders, Order::Reload).await))
        .route(CANARY, post(note_canary))
        .route(SILENCES, post(async |State(orders)| pass_on(orders, Order::ReadSilences).await))
        .with_state(orders.clone())
}

async fn pass_on(orders: Orders, order: Order) -> (StatusCode, String) {
    let (sender, outcome) = oneshot::channel();
    let _ = orders.send((order, sender)).await;
    match outcome.await.unwrap_or_else(|_| Err("the daemon is stopping".to_owned())) {
        Ok(()) => (StatusCode::OK, "ok".to_owned()),
        Err(why) => (StatusCode::CONFLICT, Redacted::line(why).to_string()),
    }
}
