//! The runtime's ways to one registry, from root's files and the runtime's environment.

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::base::Url;
use crate::base::text::{join, parent};
use crate::facts::registries::{ANY_REGISTRY, DOCKER_HUB, RegistrySettings};
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::{HostFs, Job, Owners, Trusted, trust};
use crate::net::environment::{self, Environment};
use crate::net::proxy::variable_for;
use crate::net::registry::{Place, Way};
use crate::net::tls::SYSTEM_AUTHORITIES;

pub const HOSTS_FILE: &str = "hosts.toml";
const CONFIG_OF_CRI_O: &str = "/etc/containers/registries.conf";
const DOCKER_HUB_SERVER: &str = "registry-1.docker.io";
/// Go reads each file here, besides the bundle.
const AUTHORITY_DIRECTORY: &str = "/etc/ssl/certs";
const ROUTE_LIMIT: usize = 8;
const FILE_LIMIT: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RuntimeSettings {
    pub is_cri_o: bool,
    /// Where it looks for each registry's directory.
    pub directories: Vec<String>,
    pub old_tables: RegistrySettings,
    pub proxy_file: Option<String>,
    /// The runtime's process is found by these.
    pub socket: String,
    pub main_pid: u32,
}

/// One server of a registry, as a file has it.
#[derive(Debug, PartialEq)]
pub struct Server {
    pub url: Url,
    pub set_in: Option<String>,
    pub ca_files: Vec<String>,
    pub skips_verify: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ReadRoutes(pub RuntimeSettings, pub String);

/// It holds the proxy's password, and so never goes into the facts.
#[derive(Serialize, Deserialize)]
pub struct Routes {
    pub ways: Vec<Way>,
    /// The host's own CAs.
    pub bundle: String,
    pub bundle_changed: Option<jiff::Timestamp>,
}

impl Job for ReadRoutes {
    const NAME: &'static str = "registry-routes";
    type Output = Routes;

    fn run(self, fs: &HostFs) -> Result<Routes, ProbeError> {
        let ReadRoutes(settings, name) = &self;
        let pid = trust::listener(fs, &settings.socket).unwrap_or(settings.main_pid);
        let environment = environment::of_process(fs, pid);
        let directory = self.directory_of(fs, name);
        let servers = match &directory {
            _ if settings.is_cri_o => self.of_cri_o(fs)?,
            Some(directory) => self.of_directory(fs, directory)?,
            None => self.of_old_tables(),
        };
        let usual = SYSTEM_AUTHORITIES.into_iter().find(|file| fs.exists(file));
        let bundle = environment.get("SSL_CERT_FILE").map(String::as_str).or(usual);
        let loose = if_present(fs.list(AUTHORITY_DIRECTORY))?.into_iter().flatten();
        let loose =
            loose.filter(|it| Some(it.as_str()) != bundle && fs.name_of(&fs.locate(it)) == *it).take(FILE_LIMIT);
        // Go passes over what it cannot read there.
        let texts: Vec<String> =
            bundle.map(String::from).into_iter().chain(loose).filter_map(|it| fs.text(&it).ok()).collect();
        let directory = directory.or(settings.directories.first().map(|it| join(it, name)));
        let way = |server| self.way(fs, server, directory.as_deref(), &environment);
        Ok(Routes {
            ways: servers.into_iter().take(ROUTE_LIMIT).map(way).collect(),
            bundle: texts.join("\n"),
            bundle_changed: bundle.and_then(|file| fs.modified(file)),
        })
    }
}

impl ReadRoutes {
    fn own_server(&self) -> Option<Server> {
        let url = Url::of_registry(if self.1 == DOCKER_HUB { DOCKER_HUB_SERVER } else { &self.1 })?;
        // containerd takes plain HTTP or any certificate from the host itself.
        let skips_verify =
            url.host == "localhost" || url.host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback());
        Some(Server { url, set_in: None, ca_files: Vec::new(), skips_verify })
    }

    fn directory_of(&self, fs: &HostFs, name: &str) -> Option<String> {
        let with_port = name.rsplit_once(':').map(|(host, port)| format!("{host}_{port}_"));
        let names = with_port.as_deref().into_iter().chain([name, ANY_REGISTRY]);
        let mut paths = self.0.directories.iter().flat_map(|directory| names.clone().map(|it| join(directory, it)));
        paths.find(|path| fs.exists(path))
    }

    fn of_directory(&self, fs: &HostFs, directory: &str) -> Result<Vec<Server>, ProbeError> {
        match hosts_in(fs, &join(directory, HOSTS_FILE)) {
            Ok((mirrors, own)) => {
                let usual = self.own_server().map(|it| Server {
                    ca_files: own.ca_files.clone(),
                    skips_verify: own.skips_verify || it.skips_verify,
                    ..it
                });
                Ok(mirrors.into_iter().chain(own.into_server().or(usual)).collect())
            }
            // containerd only logs a file that it cannot parse.
            Err(error) if matches!(error.kind, ErrorKind::Missing | ErrorKind::Invalid) => {
                let ca_files = ca_files_in(fs, directory)?;
                Ok(Vec::from_iter(self.own_server().map(|it| Server { ca_files, ..it })))
            }
            Err(error) => Err(error),
        }
    }

    fn of_old_tables(&self) -> Vec<Server> {
        let RegistrySettings { mirrors, tls, old_tables_file, .. } = &self.0.old_tables;
        let urls = mirrors.get(&self.1).or(mirrors.get("*")).into_iter().flatten().filter_map(|it| Url::parse(it));
        let mirror = |url| Server { url, set_in: old_tables_file.clone(), ca_files: Vec::new(), skips_verify: false };
        let with_tls = |server: Server| match tls.get(&server.url.authority()).or(tls.get(&server.url.host)) {
            Some((ca, skips_verify)) => {
                Server { ca_files: ca.iter().cloned().collect(), skips_verify: *skips_verify, ..server }
            }
            None => server,
        };
        urls.map(mirror).chain(self.own_server()).map(with_tls).collect()
    }

    fn of_cri_o(&self, fs: &HostFs) -> Result<Vec<Server>, ProbeError> {
        let host = |table: &Value, key: &str| Some(table.get(key)?.as_str()?.split('/').next()?.to_owned());
        let mut found = None;
        for (file, entries) in registries_of_cri_o(fs)? {
            let is_its = |it: &&Value| {
                host(it, "prefix").filter(|it| !it.is_empty()).or(host(it, "location")).as_ref() == Some(&self.1)
            };
            found = entries.iter().find(is_its).map(|it| (it.clone(), file.clone())).or(found);
        }
        let mut servers = Vec::new();
        if let Some((entry, file)) = &found {
            for table in entry.get("mirror").and_then(Value::as_array).into_iter().flatten().chain([entry]) {
                let skips_verify = table.get("insecure") == Some(&Value::Boolean(true));
                let named = host(table, "location").filter(|it| *it != self.1).and_then(|it| Url::of_registry(&it));
                let url = named.or(self.own_server().map(|it| it.url));
                servers.extend(url.map(|url| Server {
                    url,
                    set_in: Some(file.clone()),
                    ca_files: Vec::new(),
                    skips_verify,
                }));
            }
        }
        servers.extend(self.own_server().filter(|_| found.is_none()));
        for server in &mut servers {
            let name = server.url.authority();
            if let Some(directory) = self.directory_of(fs, name.trim_end_matches(":443")) {
                server.ca_files = ca_files_in(fs, &directory)?;
            }
        }
        Ok(servers)
    }

    fn way(&self, fs: &HostFs, server: Server, directory: Option<&str>, environment: &Environment) -> Way {
        // Removing a file changes its directory.
        let changed = |path: &str| {
            std::iter::successors(Some(path), |it| Some(parent(it)).filter(|above| above != it))
                .take(2)
                .find_map(|it| fs.modified(it))
        };
        let place = |file: Option<&str>, others: &[String]| Place {
            changed: file.into_iter().chain(others.iter().map(String::as_str)).filter_map(changed).max(),
            file: file.map(String::from),
        };
        let texts: Result<Vec<String>, ProbeError> = server.ca_files.iter().map(|file| fs.text(file)).collect();
        let of_authorities =
            [&server.ca_files[..], server.set_in.as_slice(), &Vec::from_iter(directory.map(String::from))].concat();
        let file = server.set_in.as_deref().or(server.ca_files.first().map(String::as_str)).or(directory);
        Way {
            url: server.url.to_string(),
            skips_verify: server.skips_verify,
            authorities: texts.map(|texts| texts.join("\n")),
            authorities_place: place(file, &of_authorities),
            proxy: proxy_for(environment, &server.url),
            proxy_place: place(self.0.proxy_file.as_deref(), &[]),
            set_in: server.set_in,
        }
    }
}

fn proxy_for(environment: &Environment, url: &Url) -> Option<String> {
    let mut environment = environment.clone();
    if !url.tls {
        for (secure, plain) in [("HTTPS_PROXY", "HTTP_PROXY"), ("https_proxy", "http_proxy")] {
            let proxy = environment.remove(plain).unwrap_or_default();
            environment.insert(secure.to_owned(), proxy);
        }
    }
    environment.get(&variable_for(&environment, &url.host)?).cloned()
}

/// Each file with its `[[registry]]` tables. A later file wins.
pub fn registries_of_cri_o(fs: &HostFs) -> Result<Vec<(String, Vec<Value>)>, ProbeError> {
    let drop_ins = if_present(fs.list(&format!("{CONFIG_OF_CRI_O}.d")))?.into_iter().flatten();
    let files = [CONFIG_OF_CRI_O.to_owned()].into_iter().chain(drop_ins.filter(|it| it.ends_with(".conf")));
    let mut all = Vec::new();
    for file in files.take(FILE_LIMIT) {
        let table = if_present(trusted_table(fs, &file))?;
        all.extend(table.and_then(|it| Some((file, it.get("registry")?.as_array()?.clone()))));
    }
    Ok(all)
}

fn ca_files_in(fs: &HostFs, directory: &str) -> Result<Vec<String>, ProbeError> {
    Ok(fs.list(directory)?.into_iter().filter(|file| file.ends_with(".crt")).take(FILE_LIMIT).collect())
}

/// Such a file chooses the addresses that root contacts.
fn trusted_table(fs: &HostFs, file: &str) -> Result<toml::Table, ProbeError> {
    Trusted::file(fs, file, Owners::Root)?;
    fs.toml(file)
}

/// One table of a `hosts.toml`. The top one need not name its server.
pub struct Entry {
    url: Option<Url>,
    file: String,
    ca_files: Vec<String>,
    skips_verify: bool,
}

impl Entry {
    pub fn into_server(self) -> Option<Server> {
        Some(Server {
            url: self.url?,
            set_in: Some(self.file),
            ca_files: self.ca_files,
            skips_verify: self.skips_verify,
        })
    }
}

/// Its mirrors in the order of the file, and its top table.
pub fn hosts_in(fs: &HostFs, file: &str) -> Result<(Vec<Server>, Entry), ProbeError> {
    let (top, text) = (Value::Table(trusted_table(fs, file)?), fs.text(file)?);
    let invalid = |why: &str| ProbeError::new(ErrorKind::Invalid, format!("{file}: {why}"));
    let entry = |name: Option<&str>, table: &Value| {
        let files =
            table.get("ca").map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice)).unwrap_or_default();
        let ca_files: Option<Vec<String>> =
            files.iter().take(FILE_LIMIT).map(|it| Some(join(parent(file), it.as_str()?))).collect();
        let is_capability = |it: &Value| {
            it.as_str().is_some_and(|it| ["pull", "resolve", "push", "referrers"].contains(&&*it.to_lowercase()))
        };
        if table.get("capabilities").is_some_and(|it| !it.as_array().is_some_and(|all| all.iter().all(is_capability))) {
            return Err(invalid("capabilities is not a list of pull, resolve and push"));
        }
        let url = name
            .filter(|it| !it.is_empty())
            .map(|it| Url::of_registry(it).ok_or_else(|| invalid("a host is no valid URL")));
        let skips_verify =
            table.get("skip_verify").map(|it| it.as_bool().ok_or_else(|| invalid("skip_verify is not true or false")));
        Ok(Entry {
            url: url.transpose()?,
            file: file.to_owned(),
            ca_files: ca_files.ok_or_else(|| invalid("ca is no path or list of paths"))?,
            skips_verify: skips_verify.transpose()? == Some(true),
        })
    };
    let mut hosts = Vec::from_iter(top.get("host").and_then(Value::as_table).into_iter().flatten().take(FILE_LIMIT));
    hosts.sort_by_key(|(name, _)| text.rfind(name.as_str()));
    let mirrors: Vec<Entry> =
        hosts.into_iter().map(|(name, table)| entry(Some(name), table)).collect::<Result<_, _>>()?;
    Ok((
        mirrors.into_iter().filter_map(Entry::into_server).collect(),
        entry(top.get("server").and_then(Value::as_str), &top)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::fixture::Fixture;

    fn routes(files: &[(&str, &str)], is_cri_o: bool, name: &str) -> Vec<(String, Result<String, ErrorKind>)> {
        let (old_tables, proxy_file, socket, main_pid) = Default::default();
        let settings = RuntimeSettings {
            is_cri_o,
            directories: vec!["/certs.d".into()],
            old_tables,
            proxy_file,
            socket,
            main_pid,
        };
        let read = ReadRoutes(settings, name.into()).run(&Fixture::with(files).fs).unwrap();
        read.ways.into_iter().map(|way| (way.url, way.authorities.map_err(|it| it.kind))).collect()
    }

    fn way(url: &str, authorities: &str) -> (String, Result<String, ErrorKind>) {
        (url.into(), Ok(authorities.into()))
    }

    #[test]
    fn mirrors_come_in_the_order_of_the_file_and_then_the_server() {
        let hosts = "\u{feff}[host.\"https://z.example\"]\r\nca = 'z.pem'\r\n[host.\"http://a.example:81\"]\r\n[host.\"b.example\"]\r\nca = ['/gone']";
        assert_eq!(
            routes(&[("/certs.d/docker.io/hosts.toml", hosts), ("/certs.d/docker.io/z.pem", "Z")], false, "docker.io"),
            [
                way("https://z.example:443", "Z"),
                way("http://a.example:81", ""),
                ("https://b.example:443".into(), Err(ErrorKind::Missing)),
                way("https://registry-1.docker.io:443", "")
            ]
        );
    }

    #[test]
    fn a_directory_is_found_by_either_name_or_is_the_default_one() {
        let own = [
            ("/certs.d/r.example_5000_/hosts.toml", "not toml"),
            ("/certs.d/r.example_5000_/ca.crt", "R"),
            ("/certs.d/_default/hosts.toml", "server = 'https://m.example'"),
        ];
        assert_eq!(routes(&own, false, "r.example:5000"), [way("https://r.example:5000", "R")]);
        assert_eq!(routes(&own, false, "other.example"), [way("https://m.example:443", "")]);
    }

    #[test]
    fn cri_o_has_its_mirrors_in_registries_conf() {
        let conf = "[[registry]]\nprefix = 'r.example'\nlocation = 'r.example'\n[[registry.mirror]]\nlocation = 'm.example:5000/cache'";
        let files = [("/etc/containers/registries.conf.d/a.conf", conf), ("/certs.d/m.example:5000/ca.crt", "M")];
        assert_eq!(
            routes(&files, true, "r.example"),
            [way("https://m.example:5000", "M"), way("https://r.example:443", "")]
        );
    }
}
