groups:
  - name: nodeready-controller
    rules:
      - alert: NodereadyFleetFault
        expr: max by (check, reason) (nodeready_controller_fleet_cause_nodes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes have {{ $labels.check }} ({{ $labels.reason }}), so the controller taints none. Run kubectl nodeready"
      - alert: NodereadyControllerAbsent
        expr: absent(nodeready_controller_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No copy of nodeready's controller follows the Nodes, so no taint is added or lifted. Read its log
