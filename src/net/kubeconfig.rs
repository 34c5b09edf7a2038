//! The current context of a kubeconfig. These types hold secrets, so they never enter the facts.

use base64::Engine;
use serde_json::Value;

use crate::base::text::{join, parent};
use crate::facts::pod_spec::items;
use crate::facts::trust::Untrusted;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::{HostFs, Owners, Trusted};

/// A value that the kubeconfig holds itself, or names a file for.
pub enum Source {
    Inline(Vec<u8>),
    File(String),
}

impl Source {
    /// The node that this client certificate speaks for.
    pub fn node_name(&self, fs: &HostFs) -> Option<String> {
        let bytes = self.read(fs).ok()?;
        let block = x509_parser::pem::Pem::iter_from_buffer(&bytes)
            .map_while(Result::ok)
            .find(|block| block.label == "CERTIFICATE")?;
        let certificate = block.parse_x509().ok()?;
        let name = certificate.subject().iter_common_name().next()?.as_str().ok()?;
        name.strip_prefix("system:node:").map(String::from)
    }

    pub fn read(&self, fs: &HostFs) -> Result<Vec<u8>, ProbeError> {
        match self {
            Source::Inline(bytes) => Ok(bytes.clone()),
            Source::File(path) => Trusted::file(fs, path, Owners::Kubernetes)?.bytes(fs),
        }
    }
}

pub struct Kubeconfig {
    pub server: String,
    pub server_name: Option<String>,
    pub ca: Option<Source>,
    pub skips_verifying: bool,
    pub certificate: Option<Source>,
    pub key: Option<Source>,
    pub token: Option<Source>,
    /// The user's only credentials come from a plugin.
    pub needs_plugin: bool,
    pub exec: Value,
    /// The cluster's.
    pub extensions: Value,
    pub proxy: Option<String>,
}

impl Kubeconfig {
    pub fn read(fs: &HostFs, path: &str) -> Result<Kubeconfig, ProbeError> {
        Kubeconfig::vetted(fs, path)?.map_err(|why| why.refusing(path))
    }

    /// The same, with a refusal kept apart from other errors.
    pub fn vetted(fs: &HostFs, path: &str) -> Result<Result<Kubeconfig, Untrusted>, ProbeError> {
        fs.metadata(path).map_err(|error| ProbeError::io(path, &error))?;
        if let Err(why) = Trusted::path(fs, path, Owners::Kubernetes) {
            return Ok(Err(why));
        }
        let kubeconfig = Kubeconfig::parse(&fs.yaml(path)?, path)?;
        // With `tokenFile`, its writer could have root send any file to any server.
        let sends_file = matches!(kubeconfig.token, Some(Source::File(_)));
        Ok(if sends_file { Trusted::path(fs, path, Owners::Root).map(|_| kubeconfig) } else { Ok(kubeconfig) })
    }

    fn parse(file: &Value, path: &str) -> Result<Kubeconfig, ProbeError> {
        let invalid = |why: &str| ProbeError::new(ErrorKind::Invalid, format!("{path}: {why}"));
        let named = |list: &str, name: &Value, part: &str| -> Value {
            let entries = items(&file[list]);
            let only = || entries.first().filter(|_| entries.len() == 1);
            entries.iter().find(|it| it["name"] == *name).or_else(only).map_or(Value::Null, |it| it[part].clone())
        };
        let context = named("contexts", &file["current-context"], "context");
        let cluster = named("clusters", &context["cluster"], "cluster");
        let user = named("users", &context["user"], "user");
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let file_at = |value: &Value| text(value).map(|file| Source::File(join(parent(path), &file)));
        let source = |holder: &Value, name: &str| match text(&holder[format!("{name}-data")]) {
            Some(data) => base64::engine::general_purpose::STANDARD
                .decode(data.split_whitespace().collect::<String>())
                .map(|bytes| Some(Source::Inline(bytes)))
                .map_err(|_| invalid(&format!("{name}-data is not base64"))),
            None => Ok(file_at(&holder[name])),
        };
        Ok(Kubeconfig {
            server: text(&cluster["server"]).ok_or_else(|| invalid("its current context names no server"))?,
            server_name: text(&cluster["tls-server-name"]),
            ca: source(&cluster, "certificate-authority")?,
            skips_verifying: cluster["insecure-skip-tls-verify"] == true,
            certificate: source(&user, "client-certificate")?,
            key: source(&user, "client-key")?,
            token: file_at(&user["tokenFile"])
                .or_else(|| text(&user["token"]).map(|token| Source::Inline(token.into()))),
            needs_plugin: (user["exec"].is_object() || user["auth-provider"].is_object())
                && ["client-certificate", "client-certificate-data", "token", "tokenFile"]
                    .iter()
                    .all(|field| text(&user[field]).is_none()),
            exec: user["exec"].clone(),
            extensions: cluster["extensions"].clone(),
            proxy: text(&cluster["proxy-url"]),
        })
    }

    pub fn files(&self) -> Vec<String> {
        let sources = [&self.ca, &self.certificate, &self.key, &self.token];
        sources
            .into_iter()
            .filter_map(|source| if let Some(Source::File(path)) = source { Some(path.clone()) } else { None })
            .collect()
    }
}
