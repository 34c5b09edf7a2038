//! Where the values that a pod was given are. Only a job of the helper makes values of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::volumes::Reader;
use crate::base::redact::Values;
use crate::base::text::file_name;
use crate::facts::pod_spec::secrets::{Names, SecretSources};
use crate::facts::{ErrorKind, ProbeError, if_present};
use crate::host::HostFs;

const SECRET_VOLUMES: &str = "volumes/kubernetes.io~secret";
const PROJECTED_VOLUMES: &str = "volumes/kubernetes.io~projected";
/// The image, the runtime or the kubelet sets these.
const USUAL_VARIABLES: &[&str] = &["PATH", "HOME", "HOSTNAME", "TERM", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// What tells which of a pod's variables and files are secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Spec {
    Listed(SecretSources),
    /// A static pod's file.
    Manifest(String),
    /// Then any may be.
    #[default]
    Unknown,
}

/// It has no `Debug`, since it holds the variables' values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Given {
    pub spec: Spec,
    pub namespace: String,
    pub uid: String,
    /// The keys and values of its ConfigMaps, where those could be taken for a Secret's.
    pub mapped: Vec<(String, String)>,
    /// The host's paths that its containers have mounted.
    pub mounts: Vec<String>,
    /// For each run of each container: the container's name, and each `NAME=VALUE` if the runtime tells them.
    pub environments: Vec<(String, Option<Vec<String>>)>,
}

impl Given {
    /// All that a container which started at `started` could have printed, or an error if some of that is not known.
    pub fn values(&self, fs: &HostFs, started: Option<Timestamp>) -> Result<Values, ProbeError> {
        let sources = match &self.spec {
            Spec::Listed(sources) => Some(sources.clone()),
            Spec::Manifest(file) => fs.yaml(file).ok().map(|pod| SecretSources::of(&pod["spec"])),
            Spec::Unknown => None,
        };
        let (variables, files) = (self.variables(sources.as_ref()), self.files(fs, sources.as_ref(), started));
        let all = variables.and_then(|variables| Ok([variables, files?].concat())).map_err(withheld)?;
        let mut values = Values::default();
        all.iter().filter(|value| !self.is_namespace(value)).for_each(|value| values.add(value));
        Ok(values)
    }

    fn is_namespace(&self, value: &[u8]) -> bool {
        self.namespace.as_bytes() == value.trim_ascii()
    }

    /// A variable's name may have a prefix before the key.
    fn is_mapped(&self, name: &str, value: &[u8]) -> bool {
        self.mapped.iter().any(|(key, own)| name.ends_with(key) && own.as_bytes() == value)
    }

    fn variables(&self, sources: Option<&SecretSources>) -> Result<Vec<Vec<u8>>, ProbeError> {
        let mut values = Vec::new();
        for (container, environment) in &self.environments {
            let names = match sources.map(|sources| sources.variables.get(container)) {
                Some(None) => continue,
                known => known.flatten(),
            };
            let untold = || format!("the runtime does not tell the variables of container {container}");
            let environment =
                environment.as_ref().ok_or_else(|| ProbeError::new(ErrorKind::Unimplemented, untold()))?;
            let pairs = || environment.iter().filter_map(|variable| variable.split_once('='));
            let services: Vec<&str> = pairs().filter_map(|(name, _)| name.strip_suffix("_SERVICE_HOST")).collect();
            let is_usual = |name: &str| USUAL_VARIABLES.contains(&name) || is_of_service(name, &services);
            let is_secret = |&(name, value): &(&str, &str)| {
                names.is_some_and(|names| names.is_named(name))
                    || (names.is_none_or(|names| names.may_be_secret(name))
                        && !is_usual(name)
                        && !self.is_mapped(name, value.as_bytes()))
            };
            values.extend(pairs().filter(is_secret).map(|(_, value)| value.into()));
        }
        Ok(values)
    }

    fn files(
        &self,
        fs: &HostFs,
        sources: Option<&SecretSources>,
        started: Option<Timestamp>,
    ) -> Result<Vec<Vec<u8>>, ProbeError> {
        let (mut reader, mut values) = (Reader::new(fs), Vec::new());
        for volume in self.volumes(fs)? {
            let names = sources.and_then(|sources| sources.files.get(file_name(&volume)));
            if names.is_some_and(Names::is_empty) {
                continue;
            }
            let files = reader.files(&volume, |name| names.is_none_or(|names| names.may_be_secret(name)))?;
            for file in files.into_iter().filter(|file| names.is_none() || !self.is_mapped(&file.name, &file.value)) {
                let is_newer = started.is_some_and(|started| file.written > started);
                if is_newer && !Values::is_needless(&file.value) && !self.is_namespace(&file.value) {
                    let why = format!(
                        "{} of volume {} was written after the container started",
                        file.name,
                        file_name(&volume)
                    );
                    return Err(ProbeError::new(ErrorKind::Stale, why));
                }
                values.push(file.value);
            }
        }
        Ok(values)
    }

    /// Those that are mounted, and the pod's others, from which an init container may have copied.
    fn volumes(&self, fs: &HostFs) -> Result<Vec<String>, ProbeError> {
        let own = format!("/pods/{}/", self.uid);
        let mounts = || self.mounts.iter().filter_map(|mount| Some(mount.split_at(mount.find(&own)? + own.len())));
        let Some((pod, _)) = mounts().next() else { return Ok(Vec::new()) };
        let mut volumes = Vec::new();
        for kind in [SECRET_VOLUMES, PROJECTED_VOLUMES] {
            volumes.extend(if_present(fs.list(&format!("{pod}{kind}")))?.unwrap_or_default());
            volumes.extend(mounts().filter(|(_, rest)| rest.starts_with(kind)).map(|(_, rest)| format!("{pod}{rest}")));
        }
        // The kubelet removes these along with their volumes, whose kind is then not known.
        let mut parts = mounts().filter(|(_, rest)| rest.starts_with("volume-subpaths/"));
        if let Some((_, gone)) = parts.find(|(_, rest)| fs.lacks(&format!("{pod}{rest}"))) {
            return Err(ProbeError::new(ErrorKind::Missing, format!("{pod}{gone} is gone")));
        }
        volumes.sort();
        volumes.dedup();
        Ok(volumes)
    }
}

/// It has a kind of its own, or a volume that is gone would pass for a log that never was.
pub fn withheld(cause: ProbeError) -> ProbeError {
    let why = format!("it is withheld, since it may show a Secret that cannot be masked ({})", cause.detail);
    ProbeError::new(ErrorKind::Failed, why)
}

/// The kubelet gives each Service's address to each container.
fn is_of_service(variable: &str, services: &[&str]) -> bool {
    let mut rests = services.iter().filter_map(|service| variable.strip_prefix(service));
    rests.any(|rest| rest == "_SERVICE_HOST" || rest.starts_with("_SERVICE_PORT") || rest.starts_with("_PORT"))
}
