#cloud-config
# The deb and kubeadm's config must be in the image.
write_files:
  - path: /etc/nodeready/conf.d/publish.toml
    permissions: "0644"
    content: |
      publish.node-condition = true
runcmd:
  - set -e
  - dpkg -i /opt/nodeready.deb
  - nodeready wait --stage runtime --timeout 5m
  - kubeadm join --config /etc/kubernetes/join.yaml
  - nodeready wait --timeout 10m
