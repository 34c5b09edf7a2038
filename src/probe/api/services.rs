//! The Services that the network checks connect to. They rarely change, so they are asked for rarely.

use std::net::IpAddr;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Target;
use crate::base::text::one_line;
use crate::facts::ProbeError;
use crate::facts::layout::Trust;
use crate::facts::pod_spec::items;
use crate::facts::services::Service;
use crate::net::http::{Client, refusal};

const DEADLINE: Duration = Duration::from_secs(3);
const SERVICES_LAST: Duration = Duration::from_secs(1800);
/// After a failure, which a new or changed Service may explain.
const SERVICES_LAST_IN_DOUBT: Duration = Duration::from_secs(120);
const ENDPOINTS_LAST: Duration = Duration::from_secs(30);
const ENDPOINT_LIMIT: usize = 4;
const DNS_LABELS: [&str; 2] = ["kube-dns", "coredns"];

/// A Service, and whether it is labelled as the cluster's DNS.
pub type Listed = (Service, bool);

pub struct ServiceCache {
    client: Client,
    listed: Option<(Instant, Target, Vec<Listed>)>,
    endpoints: Option<(Instant, Service)>,
}

impl Target {
    pub fn trust(&self) -> &Trust {
        &self.endpoint.trust
    }
}

impl ServiceCache {
    pub fn new(client: Client) -> ServiceCache {
        ServiceCache { client, listed: None, endpoints: None }
    }

    async fn get(&mut self, target: &Target, path: &str) -> Result<Value, ProbeError> {
        let answer = self.client.get(&target.endpoint, &format!("/api/v1/namespaces/{path}"), DEADLINE).await;
        // An idle connection from each node would only burden the server.
        self.client.close();
        match answer? {
            (200, body) => serde_json::from_slice(&body).map_err(|_| target.unreadable()),
            (code, body) => Err(refusal(&target.endpoint.url, code, &body)),
        }
    }

    /// `path` is that of a list, below `namespaces`. The last list outlives an outage.
    pub async fn list(&mut self, target: &Target, path: &str, is_in_doubt: bool) -> Result<Vec<Listed>, ProbeError> {
        let lasts = if is_in_doubt { SERVICES_LAST_IN_DOUBT } else { SERVICES_LAST };
        let known = self.listed.clone().filter(|(_, of, _)| of.endpoint.url == target.endpoint.url);
        let listed = match known {
            Some((at, _, listed)) if at.elapsed() < lasts => return Ok(listed),
            known => match self.get(target, path).await {
                Ok(list) => items(&list["items"]).iter().filter_map(service).collect(),
                Err(error) => known.ok_or(error)?.2,
            },
        };
        self.listed = Some((Instant::now(), target.clone(), Vec::clone(&listed)));
        Ok(listed)
    }

    /// The request also shows whether the API server answers at its own address.
    pub async fn with_endpoints(&mut self, target: &Target, service: Service) -> Service {
        if let Some((_, known)) =
            self.endpoints.as_ref().filter(|(at, it)| it.name == service.name && at.elapsed() < ENDPOINTS_LAST)
        {
            return Service { endpoints: known.endpoints.clone(), ..service };
        }
        let object = crate::facts::if_present(self.get(target, &service.name.replace('/', "/endpoints/")).await);
        let ready = |object: Option<Value>| -> Vec<IpAddr> {
            let addresses =
                object.iter().flat_map(|it| items(&it["subsets"])).flat_map(|subset| items(&subset["addresses"]));
            addresses.filter_map(|it| it["ip"].as_str()?.parse().ok()).take(ENDPOINT_LIMIT).collect()
        };
        let service = Service { endpoints: Some(object.map(ready)), ..service };
        self.endpoints = Some((Instant::now(), service.clone()));
        service
    }

    /// Once the Service works, what was true of it before is no longer so.
    pub fn forget_endpoints(&mut self) {
        self.endpoints = None;
    }
}

fn service(object: &Value) -> Option<Listed> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let service = Service {
        name: one_line(&format!("{}/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?)),
        address: spec["clusterIP"].as_str()?.parse().ok()?,
        port: spec["ports"][0]["port"].as_u64()?.try_into().ok()?,
        endpoints: None,
    };
    Some((service, DNS_LABELS.iter().any(|label| metadata["labels"]["k8s-app"] == *label)))
}
