//! The plugins to which Multus and Flannel hand each pod.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::cni::parse;
use crate::base::text::{bounded, file_name, join};
use crate::facts::ProbeError;
use crate::facts::pod_spec::items;
use crate::host::HostFs;

const MULTUS: [&str; 2] = ["multus", "multus-shim"];
const MULTUS_PROGRAMS: &str = "/opt/cni/bin";
const FLANNEL_SUBNETS: &str = "/run/flannel/subnet.env";

#[derive(Default)]
pub struct Delegated {
    /// That of the network which gives a pod its address.
    pub config: Value,
    /// That network's own come first, and Flannel's delegate last.
    pub plugins: Vec<Value>,
    /// Besides the runtime's.
    pub program_directory: Option<String>,
    pub cluster_ranges: Vec<IpNet>,
    pub agent_masquerades: bool,
}

pub fn with_delegates(
    fs: &HostFs,
    directory: &str,
    (config, plugins): (Value, Vec<Value>),
) -> Result<Delegated, ProbeError> {
    let mut all = Delegated { config, plugins, ..Delegated::default() };
    if let Some(multus) = all.plugins.first().filter(|plugin| MULTUS.iter().any(|name| plugin["type"] == *name))
        && let Some((mut config, plugins)) = behind_multus(fs, directory, multus)?
    {
        all.program_directory = Some(bounded(multus["binDir"].as_str().unwrap_or(MULTUS_PROGRAMS)));
        // Each plugin has to support only the version of its own config.
        if config["cniVersion"] != all.config["cniVersion"] {
            config["cniVersion"].take();
        }
        all.config = config;
        all.plugins.splice(..0, plugins);
    }
    if let Some(flannel) = all.plugins.iter().find(|plugin| plugin["type"] == "flannel").cloned() {
        add_delegate_of_flannel(fs, &flannel, &mut all)?;
    }
    Ok(all)
}

/// `None` where the default network is an object in the cluster, or a file that only Multus' own container has.
fn behind_multus(fs: &HostFs, directory: &str, multus: &Value) -> Result<Option<(Value, Vec<Value>)>, ProbeError> {
    if let Some(path) = multus["clusterNetwork"].as_str().filter(|it| !it.is_empty()) {
        // The thick plugin names the file as its container sees it.
        let on_host = path.strip_prefix("/hostroot").or(path.strip_prefix("/host")).unwrap_or(path);
        let is_file = |file: &String| path.starts_with('/') && fs.metadata(file).is_ok_and(|meta| meta.is_file());
        let file = [on_host.to_owned(), join(directory, file_name(path))].into_iter().find(is_file);
        return file.map(|file| parse(fs, &file)).transpose();
    }
    let with_plugins = |config: &Value| {
        let plugins =
            if config["plugins"].is_array() { items(&config["plugins"]) } else { std::slice::from_ref(config) };
        (config.clone(), plugins.to_vec())
    };
    Ok(items(&multus["delegates"]).first().filter(|config| config.is_object()).map(with_plugins))
}

/// It is bridge with host-local, and the subnets that Flannel's agent has written down.
fn add_delegate_of_flannel(fs: &HostFs, plugin: &Value, all: &mut Delegated) -> Result<(), ProbeError> {
    let text = fs.text(plugin["subnetFile"].as_str().unwrap_or(FLANNEL_SUBNETS))?;
    let value = |name: &str| text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.trim()));
    // Its agent writes the gateway's address, and the plugin takes the network of that.
    let network = |text: &str| text.parse::<IpNet>().map_or(text.to_owned(), |subnet| subnet.trunc().to_string());
    let subnets = ["FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET"].into_iter().filter_map(value);
    let ranges: Vec<Value> = subnets.map(|subnet| json!([{"subnet": network(subnet)}])).collect();
    let mut delegate = json!({
        "type": "bridge",
        "isGateway": true,
        "mtu": value("FLANNEL_MTU").and_then(|mtu| mtu.parse::<u32>().ok()),
        "ipam": {"type": "host-local", "ranges": ranges},
    });
    let own = plugin["delegate"].as_object().into_iter().flatten().filter(|(key, _)| *key != "ipam");
    own.for_each(|(key, value)| delegate[key] = value.clone());
    all.plugins.push(delegate);
    all.cluster_ranges =
        ["FLANNEL_NETWORK", "FLANNEL_IPV6_NETWORK"].into_iter().filter_map(|it| value(it)?.parse().ok()).collect();
    all.agent_masquerades = value("FLANNEL_IPMASQ") == Some("true");
    Ok(())
}
