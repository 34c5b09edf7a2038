//! The words and commands in which fixes differ between distributions, and the services that only some have.

use serde::{Deserialize, Serialize};

/// A field that is `None` has the same words everywhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Advice {
    pub install: String,
    pub join: String,
    /// For a control-plane manifest that is gone.
    pub restore: String,
    /// Starts every unit, after the distribution's own command has stopped them.
    pub start: Option<String>,
    pub kubectl: Option<String>,
    pub crictl: Option<String>,
    /// Where the operator changes the kubelet's settings.
    pub kubelet_settings: Option<String>,
    /// That place takes flags, and not the fields of a config file.
    pub takes_flags: bool,
    /// Renews any of the control plane's certificates, and has it loaded.
    pub renew: Option<String>,
    pub renew_kubelet: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub unit: String,
    pub serves: Serves,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Serves {
    /// One that is not etcd, such as dqlite.
    Datastore,
    /// It stands between the kubelet and the API server.
    ApiAccess,
    PodNetwork,
    ServiceTraffic,
    /// Joins and upgrades need it, and pods do not.
    Management,
}

impl Service {
    pub fn those_used(all: impl IntoIterator<Item = (String, Serves, bool)>) -> Vec<Service> {
        all.into_iter().filter(|(_, _, is_used)| *is_used).map(|(unit, serves, _)| Service { unit, serves }).collect()
    }
}
