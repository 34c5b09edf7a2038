//! The controller's `/metrics`.

use crate::fleet::taints::{Brake, FleetCause};
use crate::render::metrics::{Metrics, labels, safe_label};

/// Only a copy that follows the Nodes has a `brake`.
pub fn text(brake: Option<&Brake>) -> String {
    let mut metrics = Metrics::named("nodeready_controller");
    metrics.single("leader", "1 for the copy that leads, while it follows the Nodes", u8::from(brake.is_some()).into());
    if let Some(Brake { limit, tainted, held, fleet_causes }) = brake {
        metrics.single("taint_limit", "How many nodes may have the taint", *limit as f64);
        metrics.single("tainted_nodes", "How many have it", *tainted as f64);
        metrics.single("held_nodes", "How many more would have it, but for the brake", *held as f64);
        let sample = |FleetCause { cause, nodes, .. }: &FleetCause| {
            (labels([("check", &safe_label(&cause.check)), ("reason", &safe_label(&cause.reason))]), *nodes as f64)
        };
        let help = "How many nodes have a cause for which the controller adds no more taints";
        metrics.gauge("fleet_cause_nodes", help, fleet_causes.iter().map(sample));
    }
    metrics.text()
}
