//! The jobs that read the host's files for one check, each with valid samples of those files.

use std::path::Path;

use crate::host::HostFs;

struct Reader {
    job: &'static str,
    request: &'static str,
    /// By path.
    files: &'static [(&'static str, &'static str)],
    /// Its answer has this once it has understood them.
    finds: &'static str,
}

const MOUNTS: (&str, &str) = (
    "/proc/1/mountinfo",
    "1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n2 1 8:2 / /data\\040disk rw master:2 - xfs /dev/b rw,size=9k\n\
     3 1 0:50 / /k/plugins/kubernetes.io/csi/d.io/ab/globalmount rw - nfs4 s:/e rw\n",
);

#[rustfmt::skip]
const READERS: &[Reader] = &[
    Reader {
        job: "registry-routes",
        request: r#"[{"is_cri_o": false, "directories": ["/certs.d"], "old_tables": {}, "socket": "/none", "main_pid": 0}, "docker.io"]"#,
        files: &[("/certs.d/docker.io/hosts.toml", "server = 'https://r.example'\n[host.'https://a:b@m.example:5000/v2']\ncapabilities = ['pull']\nca = ['a.crt']\nskip_verify = true\n")],
        finds: "m.example:5000",
    },
    Reader {
        job: "registry-routes",
        request: r#"[{"is_cri_o": true, "directories": [], "old_tables": {}, "socket": "/none", "main_pid": 0}, "docker.io"]"#,
        files: &[("/etc/containers/registries.conf", "[[registry]]\nprefix = 'docker.io'\nlocation = 'r.example/a'\n[[registry.mirror]]\nlocation = 'm.example:5000'\ninsecure = true\n")],
        finds: "m.example:5000",
    },
    Reader {
        job: "network",
        request: r#"{"cni": {"folder": "/net.d"}, "pods": {"subnets": ["10.1.2.0/24"], "addresses": []}}"#,
        files: &[
            ("/net.d/a.conf", r#"{"cniVersion": "1.0.0", "name": "a", "type": "multus", "delegates": [{"cniVersion": "1.0.0", "name": "b", "plugins": [{"type": "flannel", "delegate": {"bridge": "pods0"}}]}]}"#),
            ("/run/flannel/subnet.env", "FLANNEL_NETWORK=10.1.0.0/16\nFLANNEL_SUBNET=10.1.2.1/24\nFLANNEL_MTU=1450\nFLANNEL_IPMASQ=true\n"),
        ],
        finds: "10.1.0.0/16",
    },
    Reader {
        job: "settings",
        request: r#"{"node": "a", "data_directories": ["/data disk"], "cni_file": "/a.conflist"}"#,
        files: &[
            MOUNTS,
            ("/proc/cmdline", "root=UUID=1 quiet console=tty0 dyndbg=\"a b\"\n"),
            ("/proc/modules", "overlay 1 0 - Live 0x0\n"),
            ("/a.conflist", r#"{"name": "a", "plugins": [{"type": "calico", "mtu": 1440, "ipam": {"ranges": [[{"subnet": "10.1.2.0/24"}]]}}]}"#),
        ],
        finds: "calico.mtu",
    },
    Reader {
        job: "mounts",
        request: r#"{"kubelet_directory": "/k", "needed": ["/data disk"]}"#,
        files: &[MOUNTS, ("/etc/fstab", "/dev/b /data\\040disk/ xfs nofail 0 0\n")],
        finds: r#""fstab":"/data disk""#,
    },
    Reader {
        job: "nvidia",
        request: "null",
        files: &[
            ("/sys/module/nvidia/version", "550.1\n"),
            ("/sys/bus/pci/devices/a/vendor", "0x10de\n"),
            ("/sys/bus/pci/devices/a/class", "0x030200\n"),
            ("/etc/cdi/a.yaml", "kind: nvidia.com/gpu\ncontainerEdits:\n  mounts:\n  - hostPath: /lib/gone.so\n"),
        ],
        finds: "gone.so",
    },
    Reader {
        job: "pressure",
        request: r#"{"units": {"a.service": 7}, "logs": "/logs"}"#,
        files: &[
            ("/proc/7/cgroup", "0::/a\n"),
            ("/sys/fs/cgroup/a/memory.pressure", "full avg10=70.00 avg60=60.50 avg300=1.00 total=1\n"),
        ],
        finds: r#""percent":60"#,
    },
    Reader {
        job: "silences",
        request: r#"{"in_force": "/dev/null/none", "state_directory": "/state"}"#,
        files: &[("/state/silences.json", include_str!("../../tests/released/dfee7b0/silences.json"))],
        finds: "swap trial",
    },
];

fn files() -> impl Iterator<Item = (&'static Reader, &'static (&'static str, &'static str))> {
    READERS.iter().flat_map(|reader| reader.files.iter().map(move |file| (reader, file)))
}

pub fn samples() -> Vec<&'static str> {
    files().map(|(_, (_, sample))| *sample).collect()
}

/// Runs the job of that sample with `content` in its place. Returns whether it has found all the same.
pub fn read(sample: usize, content: &[u8], root: &Path) -> bool {
    let ((reader, (changed, _)), fs) = (files().nth(sample).expect("a sample"), HostFs::new(root.to_str()));
    for (path, sample) in reader.files {
        super::write(&fs, path, if path == changed { content } else { sample.as_bytes() });
    }
    let job = crate::probe::all::jobs().into_iter().find(|job| job.name == reader.job).expect("a job");
    job.run_here(&fs, reader.request).expect("a job's own fields").contains(reader.finds)
}
