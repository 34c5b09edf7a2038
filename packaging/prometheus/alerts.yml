# Alert rules for a scrape job called nodeready.
groups:
  - name: nodeready
    rules:
      # No alert fires for a node that is in maintenance or cordoned. Both are remembered while it reboots.
      - record: instance:nodeready:spared
        expr: >
          count by (instance) (last_over_time(nodeready_maintenance_end_timestamp_seconds[1d]) > time()
          or last_over_time(nodeready_cordoned[1h]) == 1)

      - alert: NodeReadyHostBroken
        expr: >
          nodeready_host_ready == 0 unless on (instance) nodeready_only_silenced{scope="host"} == 1
          unless on (instance) instance:nodeready:spared
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot run pods, through a fault of its own"
          description: "`nodeready status` on that host names the cause and the fix."

      # One outage is one alert, however many nodes see it.
      - alert: NodeReadyClusterFault
        expr: >
          count by (job) ((nodeready_ready{stage="node"} == 0) and ignoring (stage) (nodeready_host_ready == 1)
          unless on (instance) nodeready_only_silenced{scope="cluster"} == 1
          unless on (instance) instance:nodeready:spared)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sound hosts are not ready, through a fault of the cluster"
          description: "Run `nodeready status` on a control plane."

      - alert: NodeReadyCheckWarning
        expr: >
          nodeready_check_status{status="warn", check!="node.taints"} == 1
          unless on (instance, check) nodeready_check_silenced unless on (instance) instance:nodeready:spared
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} on {{ $labels.instance }} will break later, or at the next restart"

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
