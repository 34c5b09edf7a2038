# promtool test rules tests/alerts.yml
rule_files: [../packaging/chart/files/alerts.yml]
tests:
  - name: a broken host pages alone, an outage pages once, and a blip pages nobody
    interval: 1m
    input_series:
      - {series: 'nodeready_host_ready{job="nodeready", instance="broken"}', values: 0+0x20}
      - {series: 'nodeready_ready{job="nodeready", instance="broken", stage="node"}', values: 0+0x20}
      - {series: 'nodeready_node_info{job="nodeready", instance="broken", node="n1", role="worker"}', values: 1+0x20}
      - {series: 'nodeready_cause{job="nodeready", instance="broken", check="kubelet.unit", reason="Starting", scope="host"}', values: 1+0x5 stale}
      - {series: 'nodeready_cause{job="nodeready", instance="broken", check="host.swap", reason="SwapOn", scope="host"}', values: _x6 1+0x14}
      - {series: 'nodeready_cause{job="nodeready", instance="a", check="node.api", reason="Unreachable", scope="cluster"}', values: _x10 1+0x10}
      - {series: 'nodeready_cause{job="nodeready", instance="b", check="node.api", reason="Unreachable", scope="cluster"}', values: _x10 1+0x10}
      - {series: 'nodeready_host_ready{job="nodeready", instance="a"}', values: 1+0x20}
      - {series: 'nodeready_ready{job="nodeready", instance="a", stage="node"}', values: 1+0x9 0+0x10}
      - {series: 'nodeready_host_ready{job="nodeready", instance="b"}', values: 1+0x20}
      - {series: 'nodeready_ready{job="nodeready", instance="b", stage="node"}', values: 1+0x9 0+0x10}
      - {series: 'nodeready_host_ready{job="nodeready", instance="blip"}', values: 1+0x5 0 0 0 1+0x10}
    alert_rule_test:
      - alertname: NodeReadyHostBroken
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodeready, instance: broken, node: n1, check: host.swap, reason: SwapOn, scope: host}
            exp_annotations:
              summary: "n1 cannot run pods, through a fault of its own: host.swap (SwapOn)"
              description: "`kubectl nodeready status NODE`, or `nodeready status` on that host, has the fix."
      - {alertname: NodeReadyHostBroken, eval_time: 4m, exp_alerts: []}
      - {alertname: NodeReadyClusterFault, eval_time: 8m, exp_alerts: []}
      - alertname: NodeReadyClusterFault
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: nodeready, check: node.api, reason: Unreachable}
            exp_annotations:
              summary: "2 sound hosts are not ready, through a fault of the cluster: node.api (Unreachable)"
              description: "Run `kubectl nodeready`, or `nodeready status` on a control plane."

  - name: trouble to come warns, and a cordon, a far expiry or a steady disk does not
    interval: 1m
    input_series:
      - {series: 'nodeready_check_status{instance="a", check="host.swap", status="warn"}', values: 1+0x90}
      - {series: 'nodeready_warning{instance="a", check="host.swap", reason="SwapOn"}', values: 1+0x90}
      - {series: 'nodeready_check_status{instance="a", check="node.taints", status="warn"}', values: 1+0x90}
      - {series: 'nodeready_certificate_expiry_timestamp_seconds{instance="a", owner="etcd", purpose="serving"}', values: 500000+0x90}
      - {series: 'nodeready_certificate_expiry_timestamp_seconds{instance="a", owner="kubelet", purpose="client"}', values: 900000+0x90}
      - {series: 'nodeready_disk_headroom_bytes{instance="a", holds="images"}', values: 200-1x90}
      - {series: 'nodeready_disk_headroom_bytes{instance="a", holds="etcd"}', values: 5+0x90}
      - {series: 'nodeready_config_reload_successful{instance="a"}', values: 0+0x90}
      - {series: 'up{job="nodeready", instance="b"}', values: 0+0x90}
      - {series: 'up{job="other", instance="b"}', values: 0+0x90}
    alert_rule_test:
      - alertname: NodeReadyCheckWarning
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: host.swap, reason: SwapOn, status: warn}
            exp_annotations: {summary: "host.swap (SwapOn) on a will break later, or at the next restart"}
      - alertname: NodeReadyCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, owner: etcd, purpose: serving}
            exp_annotations: {summary: "etcd's serving certificate on a has under a week left"}
      - alertname: NodeReadyDiskFilling
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, holds: images}
            exp_annotations: {summary: The images filesystem of a will reach its threshold within four hours}
      - alertname: NodeReadyConfigRefused
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "nodeready on a runs with its old config, and would not start with the new one"}
      - alertname: NodeReadyDown
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodeready, instance: b}
            exp_annotations: {summary: nodeready on b cannot be scraped}

  - name: maintenance, a cordon and a silence spare a node, through a reboot too, until they end
    interval: 1m
    input_series:
      - {series: 'nodeready_host_ready{job="nodeready", instance="maintained"}', values: 0+0x10 stale _x20 0+0x50}
      - {series: 'nodeready_maintenance_end_timestamp_seconds{job="nodeready", instance="maintained"}', values: 3600+0x10 stale _x20 3600+0x27 0+0x22}
      - {series: 'up{job="nodeready", instance="maintained"}', values: 1+0x10 0+0x20 1+0x50}
      - {series: 'nodeready_host_ready{job="nodeready", instance="cordoned"}', values: 0+0x80}
      - {series: 'nodeready_cordoned{job="nodeready", instance="cordoned"}', values: 1+0x80}
      - {series: 'nodeready_check_status{job="nodeready", instance="silenced", check="host.swap", status="warn"}', values: 1+0x80}
      - {series: 'nodeready_check_silenced{job="nodeready", instance="silenced", check="host.swap"}', values: 1+0x80}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 8m, exp_samples: []}
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
      - {expr: ALERTS, eval_time: 55m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 75m
        exp_samples: [{labels: '{alertname="NodeReadyHostBroken", instance="maintained"}', value: 1}]

  - name: a silenced cause pages nobody for what it blocks, until a second cause comes
    interval: 1m
    input_series:
      - {series: 'nodeready_host_ready{job="nodeready", instance="a"}', values: 0+0x30}
      - {series: 'nodeready_only_silenced{job="nodeready", instance="a", scope="host"}', values: 1+0x15 0+0x14}
      - {series: 'nodeready_host_ready{job="nodeready", instance="b"}', values: 1+0x30}
      - {series: 'nodeready_ready{job="nodeready", instance="b", stage="node"}', values: 0+0x30}
      - {series: 'nodeready_only_silenced{job="nodeready", instance="b", scope="cluster"}', values: 1+0x15 0+0x14}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 14m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NodeReadyHostBroken"}', value: 1}
          - {labels: '{alertname="NodeReadyClusterFault"}', value: 1}
