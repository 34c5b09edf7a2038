//! A valid sample of each file that discovery reads.

/// A distribution, a path, and the file.
#[rustfmt::skip]
pub const FILES: &[(&str, &str, &str)] = &[
    ("kubeadm", "/etc/default/kubelet", "A=\"--max-pods=20 --cluster-dns=10.0.0.10 --eviction-hard=memory.available<1Gi\"\n"),
    ("kubeadm", "/var/lib/kubelet/config.yaml", "kind: KubeletConfiguration\napiVersion: kubelet.config.k8s.io/v1beta1\ncgroupDriver: systemd\nhealthzPort: 10248\nclusterDNS:\n- 10.0.0.10\nstaticPodPath: /etc/kubernetes/manifests\nevictionHard:\n  nodefs.available: 10%\n"),
    ("kubeadm", "/etc/kubernetes/kubelet.conf", "current-context: a\ncontexts:\n- name: a\n  context:\n    cluster: b\n    user: c\nclusters:\n- name: b\n  cluster:\n    server: https://api:6443\n    certificate-authority: /ca.crt\nusers:\n- name: c\n  user:\n    client-certificate: /own.pem\n    client-key: /own.pem\n"),
    ("kubeadm", "/etc/kubernetes/manifests/kube-apiserver.yaml", "kind: Pod\napiVersion: v1\nmetadata:\n  name: kube-apiserver\nspec:\n  containers:\n  - name: kube-apiserver\n    command:\n    - kube-apiserver\n    - --secure-port=6443\n    - --etcd-servers=https://127.0.0.1:2379\n    - --tls-cert-file=/api.crt\n"),
    ("kubeadm", "/etc/kubernetes/manifests/etcd.yaml", "kind: Pod\napiVersion: v1\nmetadata:\n  name: etcd\nspec:\n  containers:\n  - name: etcd\n    command:\n    - etcd\n    - --listen-client-urls=https://127.0.0.1:2379\n    - --data-dir=/var/lib/etcd\n    - --quota-backend-bytes=1000\n"),
    ("kubeadm", "/etc/containerd/config.toml", "version = 2\nroot = '/data'\nimports = ['/etc/containerd/*.more']\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'pause:3'\ncni.conf_dir = '/etc/cni/net.d'\ncontainerd.runtimes.runc.options.SystemdCgroup = true\nregistry.mirrors.'docker.io'.endpoint = ['https://m.example']\nregistry.configs.'m.example'.tls.ca_file = '/a.crt'\n"),
    ("kubeadm", "/etc/cni/net.d/a.conflist", r#"{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "mtu": 1450, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.0.0.0/24", "rangeStart": "10.0.0.9"}]]}}]}"#),
    ("kubeadm", "/etc/sysctl.d/a.conf", "# pods\nnet.ipv4.ip_forward = 1\n-net/ipv6/conf/all/forwarding=0\n"),
    ("kubeadm", "/etc/fstab", "UUID=1 / ext4 defaults 0 1\n/swap none swap sw 0 0\n"),
    ("kubeadm", "/proc/swaps", "Filename Type Size Used Priority\n/swap file 1 0 -2\n"),
    ("k3s", "/etc/rancher/k3s/config.yaml", "data-dir: /data\ncluster-init: true\nhttps-listen-port: 6444\nkubelet-arg:\n- max-pods=20\n"),
    ("k0s", "/etc/k0s/k0s.yaml", "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nspec:\n  api:\n    port: 6443\n  storage:\n    type: etcd\n"),
    ("k8s-snap", "/var/snap/k8s/common/args/kubelet", "--root-dir=\"/var/lib/kubelet\"\n--cluster-dns=\"10.0.0.10\"\n"),
    ("microk8s", "/var/snap/microk8s/current/args/kube-apiserver", "--secure-port=16443\n--tls-cert-file=${SNAP_DATA}/certs/server.crt\n"),
];
