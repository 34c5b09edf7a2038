//! The services that only some distributions have.

use serde::{Deserialize, Serialize};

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
    /// The runtime hands its work to it.
    Containers,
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
