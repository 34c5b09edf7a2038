//! Which link the CNI plugin made for which pod, from the results that the runtime keeps.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::base::text::one_line;
use crate::facts::links::{Links, PodLink};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

/// libcni's default, which containerd and CRI-O both use.
const RESULTS: &str = "/var/lib/cni/results";
/// Of a pod's first interface. Others belong to other networks.
const ENDING: &str = "-eth0";
/// Results outlive a reboot, so only the newest can be those of running pods.
const RESULT_LIMIT: usize = 2048;

pub struct Made {
    pod: String,
    host_links: Vec<String>,
    addresses: Vec<IpAddr>,
}

/// Newest first.
pub fn read(fs: &HostFs) -> Result<Vec<Made>, ProbeError> {
    let mut files = match fs.list(RESULTS) {
        Err(error) if matches!(error.kind, ErrorKind::Missing | ErrorKind::Denied | ErrorKind::Invalid) => {
            return Ok(Vec::new());
        }
        files => files?,
    };
    files.retain(|file| file.ends_with(ENDING));
    files.sort_by_cached_key(|file| std::cmp::Reverse(fs.metadata(file).and_then(|meta| meta.modified()).ok()));
    let mut made = Vec::new();
    for file in files.iter().take(RESULT_LIMIT) {
        match fs.bytes(file) {
            Ok(bytes) => made.extend(parse(&bytes)),
            Err(error) if error.is_io() => return Err(error),
            // Its pod has just gone.
            Err(_) => {}
        }
    }
    Ok(made)
}

pub fn parse(bytes: &[u8]) -> Option<Made> {
    let cached: Value = serde_json::from_slice(bytes).ok()?;
    let argument =
        |name: &str| items(&cached["cniArgs"]).iter().find(|pair| pair[0] == name)?[1].as_str().map(one_line);
    let on_host =
        items(&cached["result"]["interfaces"]).iter().filter(|it| it["sandbox"].as_str().is_none_or(str::is_empty));
    let addresses =
        items(&cached["result"]["ips"]).iter().filter_map(|it| it["address"].as_str()?.parse::<IpNet>().ok());
    Some(Made {
        pod: format!("{}/{}", argument("K8S_POD_NAMESPACE")?, argument("K8S_POD_NAME")?),
        host_links: on_host.filter_map(|it| it["name"].as_str().map(String::from)).take(8).collect(),
        addresses: addresses.map(|it| it.addr()).take(8).collect(),
    })
}

/// Some plugins name a link after its pod, so an older result can name a newer pod's link.
pub fn existing(made: Vec<Made>, links: &Links) -> Vec<PodLink> {
    let mut pods: Vec<PodLink> = Vec::new();
    for Made { pod, host_links, addresses } in made {
        let link = host_links.iter().filter_map(|name| links.named(name)).find(|link| link.kind == "veth");
        if let Some(link) = link.filter(|link| pods.iter().all(|known| known.link != link.index)) {
            pods.push(PodLink { pod, link: link.index, addresses });
        }
    }
    pods.sort_by_key(|pod| pod.link);
    pods
}
