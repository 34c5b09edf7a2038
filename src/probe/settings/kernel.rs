//! The kernel's arguments, modules and sysctls.

use crate::base::text::{bounded, one_line};
use crate::facts::ProbeError;
use crate::facts::settings::{Values, is_public};
use crate::host::HostFs;
use crate::probe::network::sysctl;

/// Those that pods depend on, by their prefix. Those that a check reads come with that check's facts.
#[rustfmt::skip]
const SYSCTLS: &[(&str, &str)] = &[
    ("fs", "aio-max-nr may_detach_mounts nr_open protected_regular suid_dumpable inotify.max_queued_events"),
    ("kernel", "apparmor_restrict_unprivileged_userns io_uring_disabled keys.maxkeys keys.maxbytes keys.root_maxkeys \
        keys.root_maxbytes modules_disabled numa_balancing panic panic_on_oops perf_event_paranoid sched_rt_runtime_us \
        unprivileged_bpf_disabled unprivileged_userns_clone yama.ptrace_scope"),
    ("net.bridge", "bridge-nf-call-arptables"),
    ("net.core", "bpf_jit_enable bpf_jit_harden default_qdisc netdev_max_backlog optmem_max rmem_default rmem_max \
        somaxconn wmem_default wmem_max"),
    ("net.ipv4", "ip_local_port_range ip_local_reserved_ports ip_no_pmtu_disc ip_nonlocal_bind ip_unprivileged_port_start \
        tcp_congestion_control tcp_fin_timeout tcp_keepalive_intvl tcp_keepalive_probes tcp_keepalive_time tcp_mtu_probing \
        tcp_retries2 tcp_sack tcp_slow_start_after_idle tcp_syncookies tcp_timestamps tcp_tw_reuse \
        vs.conn_reuse_mode vs.conntrack vs.expire_nodest_conn"),
    ("net.ipv4.conf.all", "accept_local arp_announce arp_ignore proxy_arp route_localnet rp_filter"),
    ("net.ipv4.conf.default", "forwarding rp_filter"),
    ("net.ipv4.neigh.default", "gc_thresh1 gc_thresh2 gc_thresh3"),
    ("net.ipv6", "conf.all.accept_ra conf.all.disable_ipv6 conf.default.disable_ipv6"),
    ("net.netfilter", "nf_conntrack_tcp_be_liberal nf_conntrack_tcp_timeout_close_wait nf_conntrack_tcp_timeout_established \
        nf_conntrack_udp_timeout"),
    ("user", "max_net_namespaces max_user_namespaces"),
    ("vm", "dirty_background_ratio dirty_ratio max_map_count nr_hugepages overcommit_memory panic_on_oom swappiness \
        vfs_cache_pressure zone_reclaim_mode"),
];

/// They name this host's own disks, addresses or kernel file.
const OWN_ARGUMENTS: &str = "BOOT_IMAGE BOOTIF boot initrd ip netroot ostree rd.luks.name rd.luks.uuid rd.lvm.lv rd.md.uuid \
    resume resume_offset root systemd.hostname systemd.machine_id";

pub fn sysctls(fs: &HostFs) -> Result<Values, ProbeError> {
    let mut values = Values::new();
    for (prefix, names) in SYSCTLS {
        for key in names.split(' ').map(|name| format!("{prefix}.{name}")) {
            values.extend(sysctl::value(fs, &key)?.map(|value| (key, value)));
        }
    }
    Ok(values)
}

pub fn arguments(fs: &HostFs) -> Result<Values, ProbeError> {
    let (line, mut values, mut is_quoted) = (fs.text("/proc/cmdline")?, Values::new(), false);
    let words = line.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    for word in words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")) {
        let (name, value) = word.split_once('=').unwrap_or((&word, "set"));
        if !OWN_ARGUMENTS.split(' ').any(|own| own == name) {
            let (value, known) =
                (if is_public(name, value) { value } else { "set" }, values.entry(one_line(name)).or_default());
            *known = bounded(format!("{known} {value}").trim());
        }
    }
    Ok(values)
}

pub fn modules(fs: &HostFs) -> Result<Vec<String>, ProbeError> {
    let mut names: Vec<String> =
        fs.text("/proc/modules")?.lines().filter_map(|it| it.split(' ').next()).map(one_line).collect();
    names.sort();
    Ok(names)
}
