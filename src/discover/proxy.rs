//! Whether the kubelet's environment sends its requests through a proxy, by the rules of Go's HTTP client.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

/// The name of the variable that applies to an HTTPS server on `host`. Its value may hold a password.
pub fn variable_for(environment: &BTreeMap<String, String>, host: &str) -> Option<String> {
    let set = |names: [&'static str; 2]| {
        names.into_iter().find_map(|name| Some((name, environment.get(name).filter(|value| !value.is_empty())?)))
    };
    let (name, _) = set(["HTTPS_PROXY", "https_proxy"])?;
    let (host, exemptions) =
        (host.to_lowercase(), set(["NO_PROXY", "no_proxy"]).map(|(_, list)| list.to_lowercase()).unwrap_or_default());
    let ip = host.parse::<IpAddr>().ok();
    let exempts = |entry: &str| match (entry.parse::<IpNet>(), ip) {
        (Ok(network), Some(ip)) => network.contains(&ip),
        _ if entry == "*" || entry == host => true,
        _ => {
            let domain = entry.rsplit_once(':').map_or(entry, |(domain, _)| domain).trim_start_matches(['*', '.']);
            !domain.is_empty() && (host == domain || (ip.is_none() && host.ends_with(&format!(".{domain}"))))
        }
    };
    let is_direct = host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || exemptions.split(',').map(str::trim).any(exempts);
    (!is_direct).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_by_address_network_and_domain() {
        for (host, no_proxy, proxied) in [
            ("10.1.2.3", "", true),
            ("10.1.2.3", "localhost, 10.0.0.0/8", false),
            ("10.1.2.3", "10.1.2.3:6443", false),
            ("10.1.2.3", "10.1.*", true),
            ("api.corp.example", ".corp.example", false),
            ("api.corp.example", "orp.example", true),
            ("api", "*", false),
            ("127.0.0.1", "", false),
        ] {
            let environment = [("https_proxy", "http://proxy"), ("NO_PROXY", no_proxy)]
                .map(|(name, value)| (name.into(), value.into()));
            assert_eq!(variable_for(&environment.into(), host).is_some(), proxied, "{host} {no_proxy}");
        }
    }
}
