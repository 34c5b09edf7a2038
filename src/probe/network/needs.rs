//! What CNI plugins need of the host besides their programs: files, credentials, the bridge and kernel modules.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;

use crate::base::text::file_name;
use crate::facts::network::{Bridge, Pool};
use crate::facts::{ProbeError, if_present};
use crate::host::HostFs;
use crate::net::kubeconfig::Kubeconfig;

/// The kernel modules that each plugin needs for any pod.
const MODULES: &[(&str, &[&str])] = &[
    ("bridge", &["bridge", "veth"]),
    ("ptp", &["veth"]),
    ("calico", &["veth"]),
    ("aws-cni", &["veth"]),
    ("macvlan", &["macvlan"]),
    ("ipvlan", &["ipvlan"]),
];
/// Others may be given a kubeconfig that they never open.
const SIGNING_IN: &[&str] = &["calico", "multus", "linkerd-cni"];

fn kubeconfig(plugin: &Value) -> Option<&str> {
    let path = plugin["kubeconfig"].as_str().or(plugin["kubernetes"]["kubeconfig"].as_str());
    path.filter(|path| path.starts_with('/') && SIGNING_IN.iter().any(|name| plugin["type"] == *name))
}

/// The error names a file that the plugin's agent should have written.
pub fn require_files(fs: &HostFs, plugin: &Value) -> Result<(), ProbeError> {
    let needs_name = plugin["type"] == "calico" && plugin["nodename_file_optional"] != true;
    let name_file = needs_name.then(|| plugin["nodename_file"].as_str().unwrap_or("/var/lib/calico/nodename"));
    name_file
        .into_iter()
        .chain(kubeconfig(plugin))
        .try_for_each(|file| fs.metadata(file).map(drop).map_err(|error| ProbeError::io(file, &error)))
}

/// `None` unless the plugin signs in with a token that tells its own end.
pub fn token_expiry(fs: &HostFs, plugin: &Value) -> Option<(String, Timestamp)> {
    let path = kubeconfig(plugin)?;
    let token = Kubeconfig::read(fs, path).ok().filter(|config| config.certificate.is_none())?.token?.read(fs).ok()?;
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split(|&byte| byte == b'.').nth(1)?).ok()?).ok()?;
    Some((path.to_owned(), Timestamp::from_second(claims["exp"].as_i64()?).ok()?))
}

pub fn bridge(plugin: &Value, pools: &[Pool]) -> Result<Option<Bridge>, ProbeError> {
    let sets_address =
        plugin["type"] == "bridge" && (plugin["isGateway"] == true || plugin["isDefaultGateway"] == true);
    let gateway = pools.iter().filter_map(|pool| pool.gateway.clone()).find(|gateway| !gateway.contains(':'));
    // With a VLAN the address goes on another link.
    let Some(gateway) = gateway.filter(|_| sets_address && plugin["vlan"].is_null()) else {
        return Ok(None);
    };
    let name = plugin["bridge"].as_str().unwrap_or("cni0");
    let interfaces = nix::ifaddrs::getifaddrs()
        .map_err(|errno| ProbeError::internal(format!("nodeready cannot list the addresses: {errno}")))?;
    let addresses = interfaces.filter(|it| it.interface_name == name).filter_map(|it| {
        let (address, mask) = (it.address?.as_sockaddr_in()?.ip(), it.netmask?.as_sockaddr_in()?.ip());
        Some(format!("{address}/{}", mask.to_bits().count_ones()))
    });
    Ok(Some(Bridge {
        name: name.to_owned(),
        gateway,
        addresses: addresses.collect(),
        is_forced: plugin["forceAddress"] == true,
    }))
}

/// Only a module that the running kernel's own list has can be known not to load. Any other may be built in.
pub fn unloadable_modules(fs: &HostFs, plugin: &Value) -> Result<Vec<(String, String)>, ProbeError> {
    let needed = MODULES.iter().filter(|(name, _)| plugin["type"] == *name).flat_map(|(_, modules)| *modules);
    let mut unloadable = Vec::new();
    for module in needed.filter(|module| fs.lacks(&format!("/sys/module/{module}"))) {
        let directory =
            format!("/lib/modules/{}", if_present(fs.text("/proc/sys/kernel/osrelease"))?.unwrap_or_default().trim());
        let list = if_present(fs.text(&format!("{directory}/modules.dep")))?.unwrap_or_default();
        let files = list.lines().filter_map(|line| line.split(':').next());
        let Some(file) = files.into_iter().find(|file| file_name(file).starts_with(&format!("{module}.ko"))) else {
            continue;
        };
        let is_refused = |line: &str| matches!(line.split_whitespace().collect::<Vec<_>>()[..], ["install", name, command] if name == *module && matches!(file_name(command), "true" | "false"));
        let mut rules = if_present(fs.list("/etc/modprobe.d"))?
            .unwrap_or_default()
            .into_iter()
            .filter(|path| path.ends_with(".conf"));
        let why = match rules.find(|path| fs.text(path).is_ok_and(|text| text.lines().any(is_refused))) {
            _ if fs.number("/proc/sys/kernel/modules_disabled")? == Some(1) => {
                "kernel.modules_disabled is 1".to_owned()
            }
            Some(rule) => format!("{rule} forbids it"),
            None if fs.lacks(&crate::base::text::join(&directory, file)) => format!("{directory}/{file} is gone"),
            None => continue,
        };
        unloadable.push(((*module).to_owned(), why));
    }
    Ok(unloadable)
}
