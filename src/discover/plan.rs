//! What a distribution says of one host, before the components' real flags and the operator's config refine it.

use super::command::Flags;
use crate::facts::layout::{Installation, Role, Service};

#[derive(Default)]
pub struct Plan {
    pub variant: Option<&'static Variant>,
    /// Its API server lets a kubelet have another name than its certificate.
    pub ignores_certified_name: bool,
    /// With what shows it. `None` leaves it to the static pods.
    pub role: Option<(Role, String)>,
    pub kubelet: Launch,
    pub kubeconfig: String,
    /// Where its flags cannot be seen.
    pub kubelet_config: Option<String>,
    pub kubelet_log: Option<String>,
    /// The resolvConf that a patched kubelet picks when it is given none.
    pub resolv_conf: Option<String>,
    /// Where its config cannot be read.
    pub manifests: Option<String>,
    /// The distribution writes the kubelet's config at each start, so the files say nothing of the next one.
    pub generates_config: bool,
    /// The host joins by starting the kubelet's unit, so what goes wrong before it has credentials is that unit's fault.
    pub joins_by_starting: bool,
    /// The kubelet is started only once the API server answers.
    pub kubelet_awaits_api: bool,
    pub runtime: Option<OwnRuntime>,
    /// The API server, the controller manager and the scheduler. `None` for one that is turned off.
    pub control_plane: [Option<Launch>; 3],
    pub datastore: Datastore,
    /// Empty where no file on the host has it.
    pub ca: String,
    pub services: Vec<Service>,
    pub installation: Installation,
}

/// A distribution that differs from kubeadm only in its files.
pub struct Variant {
    pub name: &'static str,
    /// A path that only it has.
    pub mark: &'static str,
    pub kubeconfig: &'static str,
    pub kubelet_config: Option<&'static str>,
}

/// How a component is started.
#[derive(Clone, Default)]
pub struct Launch {
    pub runs_as: RunsAs,
    pub unit: String,
    /// As the distribution's files give them.
    pub flags: Flags,
    /// Where the operator sets them.
    pub flag_file: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RunsAs {
    /// The unit's own command line has the flags.
    #[default]
    Unit,
    /// The unit runs a script that reads the flags from a file.
    Wrapped,
    /// It runs inside the unit's main process.
    Embedded,
    /// The unit's main process starts and restarts it.
    Child,
    StaticPod,
}

impl Launch {
    pub fn new(runs_as: RunsAs, unit: &str, flags: Flags) -> Launch {
        Launch { runs_as, unit: unit.to_owned(), flags, flag_file: None }
    }

    pub fn unit(unit: &str) -> Launch {
        Launch::new(RunsAs::Unit, unit, Flags::default())
    }

    pub fn static_pod() -> Launch {
        Launch { runs_as: RunsAs::StaticPod, ..Launch::default() }
    }
}

/// The runtime that a distribution brings along. Its kubelet may still be pointed at another.
#[derive(Default)]
pub struct OwnRuntime {
    pub unit: String,
    pub socket: String,
    pub config_file: String,
    pub data_directory: String,
    /// Holds runc and the shim.
    pub program_directory: String,
    /// Its CNI configs and plugins, where no config tells.
    pub cni_directories: Option<(String, Vec<String>)>,
    /// What to edit, where `config_file` is written anew at each start.
    pub settings_place: Option<String>,
}

#[derive(Default)]
pub enum Datastore {
    /// The API server's flags tell whether it uses this etcd, a remote one or none.
    IfUsed(Launch),
    /// This host is a member, as the text shows.
    Member(Launch, String),
    /// One that only the API server can vouch for, such as SQLite.
    #[default]
    Opaque,
}
