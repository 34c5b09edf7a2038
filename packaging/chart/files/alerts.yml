# Alert rules for a scrape job called nodeready.
groups:
  - name: nodeready
    rules:
      # No alert fires for a node that is in maintenance or cordoned. Both are remembered while it reboots.
      - record: instance:nodeready:spared
        expr: >
          count by (instance) (last_over_time(nodeready_maintenance_end_timestamp_seconds[1d]) > time()
          or last_over_time(nodeready_cordoned[1h]) == 1)

      # The time is counted for the host, so that a cause that changes does not start it again.
      - record: instance:nodeready:broken
        expr: >
          nodeready_host_ready == bool 0 unless on (instance) nodeready_only_silenced{scope="host"} == 1
          unless on (instance) instance:nodeready:spared or 0 * nodeready_host_ready

      # One for each cause. A host that cannot tell has none, and gives one with no check.
      - alert: NodeReadyHostBroken
        expr: >
          ((nodeready_cause{scope="host"} or on (instance) instance:nodeready:broken)
          * on (instance) group_left (node) (nodeready_node_info or on (instance) nodeready_host_ready ^ 0))
          and on (instance) (min_over_time(instance:nodeready:broken[5m]) == 1 and instance:nodeready:broken offset 5m == 1)
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.node $labels.instance }} cannot run pods, through a fault of its own{{ with $labels.check }}: {{ . }} ({{ $labels.reason }}){{ end }}"
          description: "`kubectl nodeready status NODE`, or `nodeready status` on that host, has the fix."

      # One outage is one alert, however many nodes see it.
      - alert: NodeReadyClusterFault
        expr: >
          count by (job, check, reason) ((nodeready_cause{scope="cluster"} or on (instance) nodeready_host_ready)
          and on (instance) nodeready_ready{stage="node"} == 0 and on (instance) nodeready_host_ready == 1
          unless on (instance) nodeready_only_silenced{scope="cluster"} == 1
          unless on (instance) instance:nodeready:spared)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sound hosts are not ready, through a fault of the cluster{{ with $labels.check }}: {{ . }} ({{ $labels.reason }}){{ end }}"
          description: "Run `kubectl nodeready`, or `nodeready status` on a control plane."

      - alert: NodeReadyCheckWarning
        expr: >
          nodeready_check_status{status="warn", check!="node.taints"}
          * on (instance, check) group_left (reason) (nodeready_warning or on (instance, check) nodeready_check_status)
          unless on (instance, check) nodeready_check_silenced unless on (instance) instance:nodeready:spared
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }}{{ with $labels.reason }} ({{ . }}){{ end }} on {{ $labels.instance }} will break later, or at the next restart"

      - alert: NodeReadyDown
        expr: up{job="nodeready"} == 0 unless on (instance) instance:nodeready:spared
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "nodeready on {{ $labels.instance }} cannot be scraped"

      - alert: NodeReadyCertificateExpiring
        expr: >
          nodeready_certificate_expiry_timestamp_seconds - time() < 7 * 86400
          unless on (instance) nodeready_check_silenced{check=~".*certificates"} unless on (instance) instance:nodeready:spared
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.owner }}'s {{ $labels.purpose }} certificate on {{ $labels.instance }} has under a week left"

      - alert: NodeReadyDiskFilling
        expr: >
          predict_linear(nodeready_disk_headroom_bytes[1h], 4 * 3600) < 0 and nodeready_disk_headroom_bytes > 0
          unless on (instance) nodeready_check_silenced{check=~"host.disk"} unless on (instance) instance:nodeready:spared
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.holds }} filesystem of {{ $labels.instance }} will reach its threshold within four hours"

      - alert: NodeReadyConfigRefused
        expr: nodeready_config_reload_successful == 0 unless on (instance) instance:nodeready:spared
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "nodeready on {{ $labels.instance }} runs with its old config, and would not start with the new one"
