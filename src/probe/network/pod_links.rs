//! Which link the CNI plugin made for which pod, from the results that the runtime keeps.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use serde_json::Value;

use crate::base::text::one_line;
use crate::facts::links::{Links, MAIN_TABLE, PodLink};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

/// libcni's default, which containerd and CRI-O both use.
const RESULTS: &str = "/var/lib/cni/results";
/// Of a pod's first interface. Others belong to other networks.
const ENDING: &str = "-eth0";
/// Results outlive a reboot, so only the newest can be those of running pods.
const RESULT_LIMIT: usize = 2048;
/// The largest machines have 32 cards.
const CARD_LIMIT: usize = 64;
const POD_LINK_KINDS: [&str; 2] = ["veth", "netkit"];

pub struct Made {
    /// With no links yet.
    pub pod: PodLink,
    host_links: Vec<String>,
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
    let interfaces = items(&cached["result"]["interfaces"]);
    let on_host = interfaces.iter().filter(|it| it["sandbox"].as_str().is_none_or(str::is_empty));
    let ips = || items(&cached["result"]["ips"]).iter().take(CARD_LIMIT);
    let address = |ip: &Value| -> Option<IpAddr> { Some(ip["address"].as_str()?.parse::<IpNet>().ok()?.addr()) };
    let config = cached["config"].as_str().and_then(|text| serde_json::from_slice(&STANDARD.decode(text).ok()?).ok());
    let pod = PodLink {
        pod: format!("{}/{}", argument("K8S_POD_NAMESPACE")?, argument("K8S_POD_NAME")?),
        addresses: ips().filter_map(address).collect(),
        sandbox: cached["containerId"].as_str().map(one_line).unwrap_or_default(),
        tables: ips().filter_map(|ip| address(ip).zip(table_of(ip, interfaces))).collect(),
        is_masqueraded: config.is_some_and(|config| has_ip_masq(&config)),
        ..PodLink::default()
    };
    Some(Made {
        pod,
        host_links: on_host.filter_map(|it| it["name"].as_str().map(String::from)).take(CARD_LIMIT).collect(),
    })
}

/// Also in a delegate's config.
fn has_ip_masq(config: &Value) -> bool {
    let first_of = |list: &str| items(&config[list]).first().is_some_and(has_ip_masq);
    config["ipMasq"] == true || config["delegate"]["ipMasq"] == true || first_of("plugins") || first_of("delegates")
}

/// The AWS VPC CNI notes it in the place of a MAC address. Before, it noted the card's number, which is one less, in a last interface.
fn table_of(ip: &Value, interfaces: &[Value]) -> Option<u32> {
    let number = |value: &Value| value.as_str()?.parse::<u32>().ok().filter(|number| *number > 0);
    let own = ip["interface"].as_u64().and_then(|index| number(&interfaces.get(usize::try_from(index).ok()?)?["mac"]));
    own.or_else(|| number(&interfaces.last()?["sandbox"])?.checked_add(1)).filter(|table| *table != MAIN_TABLE)
}

/// Some plugins name a link after its pod, so an older result can name a newer pod's link.
pub fn existing(made: Vec<Made>, links: &Links) -> Vec<PodLink> {
    let mut pods: Vec<PodLink> = Vec::new();
    for Made { pod, host_links } in made {
        let named = host_links.iter().filter_map(|name| links.named(name));
        let mut own = named.filter(|link| POD_LINK_KINDS.contains(&link.kind.as_str())).map(|link| link.index);
        if let Some(link) = own.next().filter(|link| pods.iter().all(|known| known.link != *link)) {
            pods.push(PodLink { link, further_links: own.collect(), ..pod });
        }
    }
    pods.sort_by_key(|pod| pod.link);
    pods
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::links::Link;

    fn pod_of(kind: &str, result: Value) -> PodLink {
        let cached = json!({"containerId": "ab", "cniArgs": [["K8S_POD_NAMESPACE", "a"], ["K8S_POD_NAME", "b"]], "result": result});
        let link = |index: u32| Link { index, name: format!("eni{index}"), kind: kind.into(), ..Link::default() };
        let links = Links { links: vec![link(1), link(2)], ..Links::default() };
        existing(vec![parse(cached.to_string().as_bytes()).unwrap()], &links).remove(0)
    }

    #[test]
    fn a_pod_with_two_cards_has_both_links_and_the_table_of_the_second() {
        let inside = |mac: &str| json!({"name": "eth", "sandbox": "/run/netns/a", "mac": mac});
        let interfaces = json!([{"name": "eni1"}, inside("254"), {"name": "eni2"}, inside("102"), {"name": "dummy", "mac": "0", "sandbox": "0"}]);
        let ips = json!([{"address": "10.0.0.5/32", "interface": 1}, {"address": "10.0.1.5/32", "interface": 3}]);
        let pod = pod_of("veth", json!({"interfaces": interfaces, "ips": ips}));
        assert_eq!((pod.links().collect(), pod.tables), (vec![1, 2], vec![([10, 0, 1, 5].into(), 102)]));
    }

    #[test]
    fn an_older_result_has_the_cards_number() {
        let interfaces = json!([{"name": "eni1"}, {"name": "eth0", "sandbox": "/run/netns/a"}, {"name": "dummy", "mac": "0", "sandbox": "1"}]);
        let pod =
            pod_of("veth", json!({"interfaces": interfaces, "ips": [{"address": "10.0.0.5/32", "interface": 1}]}));
        assert_eq!(pod.tables, [([10, 0, 0, 5].into(), 2)]);
    }

    #[test]
    fn a_pod_is_masqueraded_by_the_config_that_it_was_made_with() {
        let is_masqueraded = |config: Value| {
            let cached = json!({"config": STANDARD.encode(config.to_string()), "cniArgs": [["K8S_POD_NAMESPACE", "a"], ["K8S_POD_NAME", "b"]]});
            parse(cached.to_string().as_bytes()).unwrap().pod.is_masqueraded
        };
        assert!(is_masqueraded(
            json!({"plugins": [{"type": "multus", "delegates": [{"plugins": [{"ipMasq": true}]}]}]})
        ));
        assert!(!is_masqueraded(json!({"plugins": [{"type": "bridge", "ipMasq": false}, {"ipMasq": true}]})));
    }

    #[test]
    fn a_netkit_link_is_a_pods_too() {
        assert_eq!(pod_of("netkit", json!({"interfaces": [{"name": "eni2"}]})).link, 2);
    }
}
