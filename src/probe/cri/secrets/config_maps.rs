//! Where a pod takes both a Secret and a ConfigMap whole, only the ConfigMap tells which value is whose.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{Given, Spec};
use crate::facts::layout::Endpoint;
use crate::net::http::Client;
use crate::net::within;

const DEADLINE: Duration = Duration::from_secs(2);
const COUNT_LIMIT: usize = 4;
const PATH_PART: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// The values of one that cannot be read are masked, as if they were the Secret's.
pub async fn add_config_maps(given: &mut Given, mut client: Client, server: &Endpoint) {
    let Spec::Listed(sources) = &given.spec else { return };
    let read_all = async {
        for name in sources.config_maps.iter().take(COUNT_LIMIT) {
            let [namespace, name] = [&given.namespace, name].map(|it| utf8_percent_encode(it, PATH_PART));
            let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}?resourceVersion=0");
            let (_, body) = client.get(server, &path, DEADLINE).await?;
            let object: Value = serde_json::from_slice(&body).unwrap_or_default();
            let entries = object["data"].as_object().into_iter().flatten();
            given.mapped.extend(entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
        }
        Ok(())
    };
    if let Err(error) = within(DEADLINE, &server.url, read_all).await {
        tracing::debug!("cannot read a pod's ConfigMaps: {}", error.detail);
    }
}
