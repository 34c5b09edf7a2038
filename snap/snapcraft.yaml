# `packaging/build snap` packs all that stands above `adopt-info` as the snap's own meta/snap.yaml.
name: nodeready
summary: Says whether a Kubernetes host can run pods, and why not
description: |
  nodeready watches cgroups, systemd units, the kubelet, the container runtime,
  etcd, the control plane, the node's system pods and the host's resources. It
  answers on localhost:9440 with 200, or with 503, the cause and its fix.
grade: stable
# It has to see the host as the kubelet does.
confinement: classic
# The program needs no base, but under `bare` snapd refuses to run it for a user who has no D-Bus.
base: core24

apps:
  nodeready:
    command: usr/bin/nodeready
    completer: usr/share/bash-completion/completions/nodeready
  daemon:
    command: usr/bin/nodeready serve
    daemon: notify
    reload-command: usr/bin/nodeready reload
    refresh-mode: endure
    restart-condition: always
    restart-delay: 2s
    stop-timeout: 10s
    watchdog-timeout: 60s

adopt-info: nodeready
parts:
  nodeready:
    plugin: nil
    source: .
    build-packages: [gcc, git, libc6-dev]
    build-snaps: [rustup]
    override-build: |
      rustup default stable
      craftctl set version="$(packaging/build version)"
      packaging/build files "$(uname -m)" "$CRAFT_PART_INSTALL"
