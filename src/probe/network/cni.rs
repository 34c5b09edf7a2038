//! The CNI config that the runtime uses, and its plugins.

use serde_json::Value;

use super::delegates::{Delegated, with_delegates};
use super::host_local::{self, Pods};
use super::needs;
use crate::base::text::{bounded, file_name, join, parent};
use crate::facts::network::Cni;
use crate::facts::pod_spec::items;
use crate::facts::runtime::CniSettings;
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::HostFs;
use crate::probe::cri::find_program;

/// A plugin may serve any other type of IPAM itself.
const IPAM_PROGRAMS: &[&str] = &["host-local", "static", "dhcp", "whereabouts", "calico-ipam", "azure-vnet-ipam"];
/// Its agent runs the IPAM program from its own image.
const WITH_OWN_IPAM: &str = "antrea";

pub fn read(fs: &HostFs, settings: &CniSettings, pods: &Pods) -> Cni {
    let mut cni = Cni { directory: settings.directory.clone(), ..Cni::default() };
    let is_config = |file: &String| {
        [".conf", ".conflist", ".json"].iter().any(|ending| file.ends_with(ending))
            && !fs.metadata(file).is_ok_and(|meta| meta.is_dir())
    };
    match fs.list(&settings.directory) {
        Ok(files) => cni.files = files.into_iter().filter(is_config).collect(),
        Err(error) => cni.problem = Some(error).filter(|error| error.kind != ErrorKind::Missing),
    }
    // Such a runtime looks only at each plugin's own type, and not at what that plugin needs.
    let is_installed = |plugin: &Value| {
        find_program(fs, plugin["type"].as_str().map(bounded).unwrap_or_default(), &settings.program_directories)
            .is_ok_and(|it| it.found.is_some())
    };
    let is_usable = |file: &String| {
        parse(fs, file).is_ok_and(|(config, plugins)| {
            plugins.iter().all(is_installed) && settings.network.as_ref().is_none_or(|name| config["name"] == *name)
        })
    };
    if settings.skips_unusable
        && let Some(chosen) = cni.files.iter().position(is_usable)
    {
        cni.files[..=chosen].rotate_right(1);
    }
    cni.further_configs = settings.further_configs.min(cni.files.len().saturating_sub(1));
    let mut first = with_first(fs, cni.clone(), settings, pods);
    // A pod needs every network that is in use, so a broken one is the one to describe.
    for index in 1..=cni.further_configs {
        if !first.is_complete() {
            break;
        }
        let mut further = cni.clone();
        further.files[..=index].rotate_right(1);
        match with_first(fs, further, settings, pods) {
            further if !further.is_complete() => first = further,
            further => first.pools.extend(further.pools),
        }
    }
    first
}

fn with_first(fs: &HostFs, mut cni: Cni, settings: &CniSettings, pods: &Pods) -> Cni {
    let found = cni.files.first().map(|file| with_delegates(fs, &settings.directory, parse(fs, file)?));
    let Delegated { config, plugins, program_directory, cluster_ranges, agent_masquerades } = match found {
        Some(Ok(config)) => config,
        Some(Err(error)) => return Cni { problem: Some(error), ..cni },
        None => return cni,
    };
    let of_ipam = plugins.iter().filter(|plugin| plugin["type"] != WITH_OWN_IPAM).map(|plugin| &plugin["ipam"]["type"]);
    let named = plugins.iter().map(|plugin| &plugin["type"]).chain(of_ipam).filter_map(Value::as_str);
    let mut programs: Vec<&str> =
        named.chain(settings.needs_loopback.then_some("loopback")).filter(|name| !name.is_empty()).collect();
    programs.sort_unstable();
    programs.dedup();
    let mut directories = settings.program_directories.clone();
    directories.extend(program_directory.filter(|it| !settings.program_directories.contains(it)));
    match programs.into_iter().map(|name| find_program(fs, bounded(name), &directories)).collect() {
        Ok(found) => cni.plugins = found,
        Err(error) => return Cni { problem: Some(error), ..cni },
    }
    let is_needed =
        |name: &str| IPAM_PROGRAMS.contains(&name) || !plugins.iter().any(|plugin| plugin["ipam"]["type"] == name);
    cni.plugins.retain(|program| program.found.is_some() || is_needed(&program.name));
    // The first plugin gives the pod its address. A later one's ranges are for something else.
    let addressing = plugins.last().filter(|_| plugins[0]["type"] == "flannel").or(plugins.first());
    if let Some(plugin) = addressing.filter(|plugin| plugin["ipam"]["type"] == "host-local") {
        match host_local::pools(fs, config["name"].as_str().unwrap_or_default(), plugin, pods) {
            Ok(pools) => cni.pools.extend(pools),
            Err(why) => cni.problem = Some(ProbeError::new(ErrorKind::Invalid, format!("{}: {why}", cni.files[0]))),
        }
    }
    (cni.agent_masquerades, cni.cluster_ranges) = (agent_masquerades, cluster_ranges);
    // With a list of versions, the runtime chooses.
    cni.version =
        config["cniVersion"].as_str().filter(|it| !it.is_empty() && config["cniVersions"].is_null()).map(bounded);
    if let Err(error) = add_needs(fs, &mut cni, &plugins) {
        cni.problem.get_or_insert(error);
    }
    cni
}

fn add_needs(fs: &HostFs, cni: &mut Cni, plugins: &[Value]) -> Result<(), ProbeError> {
    for plugin in plugins {
        needs::require_files(fs, plugin)?;
        if plugin["type"] == "bridge" {
            cni.bridge_name.get_or_insert(bounded(plugin["bridge"].as_str().unwrap_or("cni0")));
        }
        cni.mtu = plugin["mtu"].as_u64().and_then(|mtu| mtu.try_into().ok()).filter(|mtu| *mtu > 0).or(cni.mtu);
        cni.token_expiry = cni.token_expiry.take().or_else(|| needs::token_expiry(fs, plugin));
        cni.bridge = cni.bridge.take().or(needs::bridge(plugin, &cni.pools)?);
        cni.unloadable_modules.get_or_insert_default().extend(needs::unloadable_modules(fs, plugin)?);
    }
    Ok(())
}

pub fn parse(fs: &HostFs, file: &str) -> Result<(Value, Vec<Value>), ProbeError> {
    let invalid = |why: String| ProbeError::new(ErrorKind::Invalid, format!("{file}: {why}"));
    let bytes = fs.bytes(file)?;
    if bytes.starts_with("\u{feff}".as_bytes()) {
        return Err(invalid("it begins with a byte order mark, which the runtime refuses".to_owned()));
    }
    let config: Value =
        serde_json::from_slice(&bytes).map_err(|error| invalid(format!("not valid JSON at line {}", error.line())))?;
    let plugins = if file.ends_with(".conflist") {
        [items(&config["plugins"]), &added_plugins(fs, file, &config)?].concat()
    } else {
        vec![config.clone()]
    };
    if plugins.is_empty() || plugins.iter().any(|plugin| !plugin["type"].is_string()) {
        return Err(invalid("it names no plugin type".to_owned()));
    }
    Ok((config, plugins))
}

/// libcni adds the plugins in a directory that has the network's name.
fn added_plugins(fs: &HostFs, file: &str, config: &Value) -> Result<Vec<Value>, ProbeError> {
    // An older libcni does not, and then needs a list in the file.
    let Some(name) = config["name"].as_str().filter(|_| items(&config["plugins"]).is_empty()) else {
        return Ok(Vec::new());
    };
    let files = if_present(fs.list(&join(parent(file), file_name(name))))?.unwrap_or_default();
    files.iter().filter(|file| file.ends_with(".conf")).map(|file| fs.yaml(file)).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use serde_json::json;

    use super::*;
    use crate::host::fixture::Fixture;

    const FLANNEL_SUBNETS: &str = "/run/flannel/subnet.env";
    const PTP: &str = r#"{"name": "b", "type": "ptp"}"#;
    const GONE: &str = r#"{"type": "gone"}"#;

    /// Those in `/bin` are programs.
    fn read_among(files: &[(&str, &str)], settings: CniSettings) -> Cni {
        let host = Fixture::with(files);
        for program in host.fs.list("/bin").unwrap_or_default() {
            std::fs::set_permissions(host.fs.locate(&program), PermissionsExt::from_mode(0o755)).unwrap();
        }
        let settings = CniSettings { directory: "/net.d".into(), program_directories: vec!["/bin".into()], ..settings };
        read(&host.fs, &settings, &Pods { subnets: vec!["10.5.0.0/28".into()], addresses: vec![[10, 1, 0, 3].into()] })
    }

    fn read_with(config: Value, more: &[(&str, &str)]) -> Cni {
        read_among(&[more, &[("/net.d/20-b.conflist", &config.to_string())]].concat(), CniSettings::default())
    }

    fn names(cni: &Cni) -> Vec<&str> {
        cni.plugins.iter().map(|plugin| plugin.name.as_str()).collect()
    }

    fn sizes(cni: &Cni) -> Vec<(u64, u64)> {
        cni.pools.iter().map(|pool| (pool.reserved, pool.size)).collect()
    }

    #[test]
    fn pools_leave_out_the_gateway_and_reservations_of_other_ranges() {
        let with = |ipam: Value| json!({"name": "n", "plugins": [{"type": "ptp", "ipam": ipam}]});
        let held = ["10.1.0.2", "10.1.0.200", "10.9.0.2", "fd00::2", "lock"]
            .map(|name| format!("/var/lib/cni/networks/n/{name}"));
        let held = held.each_ref().map(|file| (file.as_str(), ""));
        assert_eq!(sizes(&read_with(with(json!({"type": "host-local", "subnet": "10.1.0.0/24"})), &held)), [(2, 253)]);
        assert_eq!(sizes(&read_with(with(json!({"type": "host-local", "subnet": "usePodCidr"})), &held)), [(0, 13)]);
        let ranges = json!([[{"subnet": "10.1.0.0/24", "rangeStart": "10.1.0.2", "rangeEnd": "10.1.0.3"}], [{"subnet": "fd00::/120"}]]);
        assert_eq!(sizes(&read_with(with(json!({"type": "host-local", "ranges": ranges})), &held)), [(1, 2), (1, 254)]);
    }

    #[test]
    fn flannel_needs_the_plugins_that_it_hands_over_to() {
        let cni = read_with(
            json!({"name": "cbr0", "plugins": [{"type": "flannel"}]}),
            &[(FLANNEL_SUBNETS, "FLANNEL_SUBNET=10.2.1.1/24\n")],
        );
        assert_eq!(names(&cni), ["bridge", "flannel", "host-local"]);
        assert_eq!(cni.pools[0].subnets, ["10.2.1.0/24"]);
        assert_eq!(read_with(json!({"plugins": [{"type": "flannel"}]}), &[]).problem.unwrap().kind, ErrorKind::Missing);
    }

    #[test]
    fn behind_multus_the_real_plugin_is_read() {
        let flannel = json!({"name": "cbr0", "cniVersion": "0.3.1", "plugins": [{"type": "flannel"}]});
        let (file, lease) =
            (flannel.to_string(), "FLANNEL_NETWORK=10.2.0.0/16\nFLANNEL_SUBNET=10.2.1.1/24\nFLANNEL_IPMASQ=true\n");
        let files = [("/net.d/30-flannel.conflist", &*file), (FLANNEL_SUBNETS, lease)];
        let through = |plugin: Value| read_with(json!({"cniVersion": "1.0.0", "plugins": [plugin]}), &files);
        let thick = |network: &str| through(json!({"type": "multus-shim", "clusterNetwork": network}));
        for cni in [
            through(json!({"type": "multus", "delegates": [flannel]})),
            thick("/host/etc/cni/net.d/30-flannel.conflist"),
        ] {
            assert_eq!(names(&cni)[..3], ["bridge", "flannel", "host-local"]);
            assert_eq!(
                (&*cni.pools[0].directory, cni.bridge_name.as_deref()),
                ("/var/lib/cni/networks/cbr0", Some("cni0"))
            );
            assert_eq!((cni.version, cni.agent_masquerades, cni.cluster_ranges.len()), (None, true, 1));
        }
        for unseen in ["a-network-attachment-definition", "/only/in/its/container.conf"] {
            assert_eq!((names(&thick(unseen)), thick(unseen).problem), (vec!["multus-shim"], None));
        }
    }

    #[test]
    fn k3s_bridge_has_a_gateway_though_the_plugin_may_replace_it() {
        let config = json!({"plugins": [{"type": "flannel", "delegate": {"forceAddress": true}}]});
        let bridge = read_with(config, &[(FLANNEL_SUBNETS, "FLANNEL_SUBNET=10.42.0.1/24\n")]).bridge.unwrap();
        assert_eq!((&*bridge.gateway, bridge.is_forced), ("10.42.0.1/24", true));
    }

    #[test]
    fn an_address_in_use_with_no_reservation_is_next_only_if_host_local_would_come_to_it() {
        let config =
            json!({"name": "n", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.1.0.0/29"}}]});
        for (reserved, last, expected) in [
            ("2", "", (1, true)),
            ("4", "", (1, false)),
            ("2", "10.1.0.3", (1, false)),
            ("2", "10.1.0.6", (1, true)),
            ("3", "", (0, false)),
        ] {
            let file = format!("/var/lib/cni/networks/n/10.1.0.{reserved}");
            let pool = read_with(config.clone(), &[(&file, ""), ("/var/lib/cni/networks/n/last_reserved_ip.0", last)])
                .pools
                .remove(0);
            assert_eq!((pool.unrecorded.len(), pool.next_in_use.is_some()), expected, "{reserved} after {last}");
        }
        assert!(read_with(config, &[("/var/lib/cni/networks/older/10.1.0.3", "")]).pools[0].unrecorded.is_empty());
    }

    #[test]
    fn antrea_needs_no_ipam_program_on_the_host_and_linkerd_needs_its_kubeconfig() {
        assert_eq!(
            names(&read_with(json!({"plugins": [{"type": "antrea", "ipam": {"type": "host-local"}}]}), &[])),
            ["antrea"]
        );
        let linkerd =
            json!({"plugins": [{"type": "ptp"}, {"type": "linkerd-cni", "kubernetes": {"kubeconfig": "/gone"}}]});
        assert_eq!(read_with(linkerd, &[]).problem.unwrap().kind, ErrorKind::Missing);
    }

    #[test]
    fn the_first_file_wins_even_if_it_is_broken() {
        let cni = read_with(
            json!({"plugins": [{"type": "ptp"}]}),
            &[("/net.d/10-a.conf", "{"), ("/net.d/00.conf.bak", "{}")],
        );
        assert_eq!(cni.problem.unwrap().detail, "/net.d/10-a.conf: not valid JSON at line 1");
    }

    #[test]
    fn a_runtime_that_skips_unusable_files_takes_the_next() {
        let files = [("/net.d/1.conf", "{"), ("/net.d/2.conf", GONE), ("/net.d/3.conf", PTP), ("/bin/ptp", "")];
        let cni = read_among(&files, CniSettings { skips_unusable: true, ..CniSettings::default() });
        assert_eq!(cni.files, ["/net.d/3.conf", "/net.d/1.conf", "/net.d/2.conf"]);
    }

    #[test]
    fn a_later_config_counts_only_if_the_runtime_loads_that_many() {
        let files = [("/net.d/1.conf", PTP), ("/net.d/2.conf", PTP), ("/net.d/3.conf", GONE), ("/bin/ptp", "")];
        for (further_configs, judged, broken) in
            [(0, "/net.d/1.conf", false), (1, "/net.d/1.conf", false), (9, "/net.d/3.conf", true)]
        {
            let cni = read_among(&files, CniSettings { further_configs, ..CniSettings::default() });
            assert_eq!((cni.files[0].as_str(), !cni.is_complete()), (judged, broken));
        }
    }

    #[test]
    fn only_known_kinds_of_ipam_must_be_programs_and_only_the_first_plugin_has_pools() {
        let with_ipam = |kind: &str| read_with(json!({"plugins": [{"type": "main", "ipam": {"type": kind}}]}), &[]);
        assert_eq!(names(&with_ipam("azure-cns")), ["main"]);
        assert_eq!(names(&with_ipam("whereabouts")), ["main", "whereabouts"]);
        let chained = json!({"plugins": [{"type": "aws-cni"}, {"type": "egress-cni", "ipam": {"type": "host-local", "subnet": "fd00::ac:00/118"}}]});
        assert_eq!(read_with(chained, &[]).pools, []);
        assert_eq!(names(&read_with(json!({"name": "n"}), &[("/net.d/n/1.conf", PTP)])), ["ptp"]);
    }

    #[test]
    fn a_runtime_that_skips_files_stays_with_one_whose_own_plugin_is_there() {
        let flannel = r#"{"name": "a", "type": "flannel"}"#;
        let files = [("/net.d/1.conf", flannel), ("/net.d/2.conf", PTP), ("/bin/ptp", ""), ("/bin/flannel", "")];
        let skipping = |network| CniSettings { skips_unusable: true, network, ..CniSettings::default() };
        assert_eq!(read_among(&files, skipping(None)).problem.unwrap().kind, ErrorKind::Missing);
        assert_eq!(read_among(&files, skipping(Some("b".into()))).files[0], "/net.d/2.conf");
    }
}
