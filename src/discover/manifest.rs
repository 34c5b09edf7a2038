//! The static pod manifests.

use serde_json::Value;

use super::command::Flags;
use crate::base::text::{file_name, join};
use crate::facts::layout::{Manifest, StaticPod};
use crate::facts::starts::CANARY_PREFIX;
use crate::facts::{ErrorKind, ProbeError};
use crate::host::HostFs;

#[derive(Default)]
pub struct Manifests {
    directory: String,
    node: String,
    /// Each with the flags of its main container.
    pub found: Vec<(Manifest, Flags)>,
    pub canaries: Vec<String>,
    unlisted: Option<ProbeError>,
}

impl Manifests {
    pub fn read(fs: &HostFs, directory: &str, node: &str) -> Manifests {
        let is_file = |path: &str| fs.metadata(path).is_ok_and(|meta| meta.is_file());
        let listing = if is_file(directory) { Ok(vec![directory.to_owned()]) } else { fs.list(directory) };
        // The kubelet loads every file that is not hidden, whatever its ending.
        let paths = listing.iter().flatten().filter(|path| !file_name(path).starts_with('.') && is_file(path));
        let (canaries, paths): (Vec<&String>, Vec<&String>) =
            paths.partition(|path| file_name(path).starts_with(CANARY_PREFIX));
        let read = |path: &String| {
            let (manifest, flags) = parse(path, fs.yaml_or_null(path), node);
            let modified =
                fs.metadata(path).and_then(|meta| meta.modified()).ok().and_then(|time| time.try_into().ok());
            (Manifest { modified, ..manifest }, flags)
        };
        let unlisted = listing.as_ref().err().filter(|error| error.kind != ErrorKind::Missing).cloned();
        let unknown = unlisted.iter().map(|error| parse(directory, Err(error.clone()), node));
        let mut found: Vec<(Manifest, Flags)> = paths.into_iter().map(read).chain(unknown).collect();
        // A file that a component's flag names belongs where it is.
        let named: Vec<String> = found.iter().flat_map(|(_, flags)| flags.0.values().cloned()).collect();
        found.retain(|(manifest, _)| manifest.problem.is_none() || !named.contains(&manifest.path));
        Manifests {
            directory: directory.to_owned(),
            node: node.to_owned(),
            canaries: canaries.into_iter().cloned().collect(),
            found,
            unlisted,
        }
    }

    pub fn of(&self, component: &str) -> Option<&(Manifest, Flags)> {
        let (pod, files) =
            (format!("{component}-{}", self.node), [".yaml", "-pod.yaml"].map(|ending| format!("{component}{ending}")));
        let by_file =
            self.found.iter().find(|(manifest, _)| files.iter().any(|file| file == file_name(&manifest.path)));
        by_file.or_else(|| self.found.iter().find(|(manifest, _)| manifest.name == pod))
    }

    pub fn flags(&self, component: &str) -> Flags {
        self.of(component).map(|(_, flags)| flags.clone()).unwrap_or_default()
    }

    /// The static pod of a component that this host must run, whether or not its manifest is there.
    pub fn expect(&self, component: &str) -> StaticPod {
        let mut pod = StaticPod {
            name: format!("{component}-{}", self.node),
            container: component.to_owned(),
            manifest: join(&self.directory, &format!("{component}.yaml")),
            problem: None,
        };
        let Some((manifest, _)) = self.of(component) else {
            let missing = ProbeError::new(ErrorKind::Missing, format!("{} does not exist", pod.manifest));
            return StaticPod { problem: Some(self.unlisted.clone().unwrap_or(missing)), ..pod };
        };
        if let Some(container) =
            manifest.containers.iter().find(|name| *name == component).or(manifest.containers.first())
        {
            (pod.name, pod.container) = (manifest.name.clone(), container.clone());
        }
        StaticPod { manifest: manifest.path.clone(), problem: manifest.problem.clone(), ..pod }
    }
}

fn parse(path: &str, pod: Result<Value, ProbeError>, node: &str) -> (Manifest, Flags) {
    let unusable =
        |error| (Manifest { path: path.to_owned(), problem: Some(error), ..Manifest::default() }, Flags::default());
    let pod = match pod {
        Ok(pod) => pod,
        Err(error) => return unusable(error),
    };
    let (Some("Pod"), Some(name), Some(containers)) =
        (pod["kind"].as_str(), pod["metadata"]["name"].as_str(), pod["spec"]["containers"].as_array())
    else {
        let (manifest, flags) =
            unusable(ProbeError::new(ErrorKind::Invalid, format!("{path}: not a Pod with a name and containers")));
        // A Pod whose kind is mistyped was still meant to run.
        let is_stray = pod.is_null()
            || (pod["kind"].as_str().is_some_and(|kind| kind != "Pod") && pod["spec"]["containers"].is_null());
        return (Manifest { is_stray, ..manifest }, flags);
    };
    let main = containers.iter().find(|container| container["name"] == name).unwrap_or(&pod["spec"]["containers"][0]);
    let words = ["command", "args"].iter().filter_map(|list| main[list].as_array()).flatten();
    let words: Vec<String> = words.filter_map(|word| word.as_str().map(String::from)).collect();
    let manifest = Manifest {
        path: path.to_owned(),
        namespace: pod["metadata"]["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or("default")
            .to_owned(),
        name: format!("{name}-{node}"),
        containers: containers.iter().filter_map(|container| container["name"].as_str().map(String::from)).collect(),
        finishes: matches!(pod["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure")),
        host_network: pod["spec"]["hostNetwork"] == true,
        sandbox: crate::facts::pod_spec::sandbox_spec(&pod),
        ..Manifest::default()
    };
    (manifest, Flags::parse(&words))
}
