//! Runs a kubeconfig's exec plugin, as client-go does. What it prints is secret, so no error quotes it.

use std::os::unix::process::CommandExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::environment::Environment;
use super::kubeconfig::Kubeconfig;
use crate::base::lock;
use crate::base::text::{join, parent};
use crate::facts::pod_spec::items;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::program::{self, DEFAULT_PATH, Ending};
use crate::host::{HostFs, Trusted};

const VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";
const DEADLINE: Duration = Duration::from_secs(8);
const OUTPUT_LIMIT: usize = 256 << 10;
/// However its last run ended, so that a failing plugin or a refusing server costs little.
const LEAST_SPACING: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Issued {
    pub token: String,
    pub certificate: String,
    pub key: String,
    pub expiry: Option<Timestamp>,
}

struct LastRun {
    kubeconfig: u64,
    ended: Instant,
    outcome: Result<Issued, ProbeError>,
}

/// All connections share one run.
static CACHE: Mutex<Option<LastRun>> = Mutex::new(None);

/// `was_rejected` says that the server has refused the last credentials.
pub fn credentials(
    fs: &HostFs,
    path: &str,
    config: &Kubeconfig,
    environment: &Environment,
    was_rejected: bool,
) -> Result<Issued, ProbeError> {
    let (kubeconfig, mut cache) = (fs.fingerprint(&[path.to_owned()]), lock(&CACHE));
    let is_valid = |issued: &Issued| !was_rejected && issued.expiry.is_none_or(|expiry| Timestamp::now() < expiry);
    match &*cache {
        Some(last)
            if last.kubeconfig == kubeconfig
                && (last.ended.elapsed() < LEAST_SPACING || last.outcome.as_ref().is_ok_and(is_valid)) =>
        {
            last.outcome.clone()
        }
        _ => {
            let outcome = run(fs, path, config, environment)
                .map_err(|why| ProbeError::new(ErrorKind::Unimplemented, format!("the exec plugin of {path} {why}")));
            cache.insert(LastRun { kubeconfig, ended: Instant::now(), outcome }).outcome.clone()
        }
    }
}

fn run(fs: &HostFs, path: &str, config: &Kubeconfig, environment: &Environment) -> Result<Issued, String> {
    let plugin = &config.exec;
    let version = VERSIONS
        .into_iter()
        .find(|version| plugin["apiVersion"] == *version)
        .ok_or("has an apiVersion that is not known")?;
    let name = plugin["command"].as_str().unwrap_or_default();
    let mut search = environment
        .get("PATH")
        .map_or(DEFAULT_PATH, String::as_str)
        .split(':')
        .filter(|it| it.starts_with('/'))
        .map(|it| join(it, name));
    let file = if name.contains('/') {
        Some(join(parent(path), name))
    } else {
        search.find(|file| fs.metadata(file).is_ok_and(|meta| meta.is_file()))
    };
    let file = file.ok_or_else(|| format!("is {name}, which is not in the kubelet's PATH"))?;
    let arguments: Vec<&str> = items(&plugin["args"]).iter().filter_map(Value::as_str).collect();
    // An argument may be the script that an interpreter runs.
    let paths: Vec<String> = arguments.iter().map(|word| join("/", word)).collect();
    let scripts = paths.iter().map(String::as_str).filter(|word| fs.metadata(word).is_ok_and(|meta| meta.is_file()));
    let inputs: Vec<&str> = [path].into_iter().chain(scripts).collect();
    let mut command = Trusted::command(fs, &file, &inputs).map_err(|why| format!("is not run, since {why}"))?;
    let own = items(&plugin["env"]).iter().filter_map(|pair| pair["name"].as_str().zip(pair["value"].as_str()));
    command
        .arg0(name)
        .args(arguments)
        .current_dir(fs.locate("/"))
        .env_clear()
        .env("PATH", DEFAULT_PATH)
        .envs(environment)
        .env_remove("NOTIFY_SOCKET")
        .envs(own);
    command.env("KUBERNETES_EXEC_INFO", request(fs, version, config)?.to_string());
    let output = program::run(&mut command, DEADLINE, OUTPUT_LIMIT)
        .map_err(|error| format!("cannot be started: {file}: {error}"))?;
    match output.ending {
        Ending::Exited(status) if status.success() => {
            parse(&output.text, version).ok_or_else(|| format!("prints no ExecCredential of {version}"))
        }
        Ending::Exited(status) => Err(format!("ends with {status}")),
        Ending::TimedOut => Err(format!("does not finish in {} s", DEADLINE.as_secs())),
        Ending::Flooded => Err("prints too much".to_owned()),
    }
}

fn request(fs: &HostFs, version: &str, config: &Kubeconfig) -> Result<Value, String> {
    let mut request = json!({"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": false}});
    if config.exec["provideClusterInfo"] == true {
        let ca =
            config.ca.as_ref().map(|ca| ca.read(fs)).transpose().map_err(|error| format!("needs the CA: {error}"))?;
        let extension =
            items(&config.extensions).iter().find(|it| it["name"] == CLUSTER_EXTENSION).map(|it| &it["extension"]);
        request["spec"]["cluster"] = json!({"server": config.server, "tls-server-name": config.server_name, "proxy-url": config.proxy,
            "certificate-authority-data": ca.map(|pem| STANDARD.encode(pem)), "config": extension});
    }
    Ok(request)
}

fn parse(output: &str, version: &str) -> Option<Issued> {
    let reply = crate::base::yaml::parse_mapping(output.as_bytes())
        .ok()
        .filter(|it| it["apiVersion"] == version && it["kind"] == "ExecCredential")?;
    let text = |field: &str| reply["status"][field].as_str().unwrap_or_default().to_owned();
    let issued = Issued {
        token: text("token"),
        certificate: text("clientCertificateData"),
        key: text("clientKeyData"),
        expiry: text("expirationTimestamp").parse().ok(),
    };
    (!issued.token.is_empty() || (!issued.certificate.is_empty() && !issued.key.is_empty())).then_some(issued)
}
