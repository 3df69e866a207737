# Rules for Prometheus. They expect a cluster's nodes in one job, and NodeDown expects it to be "corelane".

groups:
  - name: corelane
    rules:
      - alert: CorelaneNodeDown
        expr: up{job="corelane"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See journalctl -u corelane there."

      - alert: CorelaneNotReady
        expr: corelane_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still recovering or stopping."

      - alert: CorelaneShardStuck
        expr: corelane_shard_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} does not answer. Restart the node."

      - alert: CorelaneNoQuorumLeader
        expr: sum by (job) (corelane_quorum_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node leads the quorum, so no partition can change its leader. Start the voters that are down."

      - alert: CorelanePartitionsWithoutLeader
        expr: max by (job) (sum by (job, instance) (corelane_leaderless_partitions)) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader. corelane cluster status names them."

      - alert: CorelanePartitionsOffline
        expr: sum by (job, instance) (corelane_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} damaged partitions. Its log names the files."

      - alert: CorelaneWritesRefused
        expr: sum by (job) (corelane_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few replicas in sync to take writes with acks=all."

      - alert: CorelaneUnderReplicated
        expr: sum by (job) (corelane_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync. corelane cluster status names them."

      - alert: CorelaneDiskNearlyFull
        expr: corelane_disk_free_bytes / corelane_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} has under a tenth free. A full disk refuses writes."

      - alert: CorelaneDiskFilling
        expr: predict_linear(corelane_disk_free_bytes[1h], 6 * 3600) < 0 and corelane_disk_free_bytes / corelane_disk_size_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} will be full within six hours."

      - alert: CorelaneSlowSyncs
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(corelane_sync_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of syncs on {{ $labels.instance }} is over 100 ms. Run corelane doctor there."

      - alert: CorelaneShardSaturated
        expr: rate(corelane_shard_cpu_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} fills its core."

      - alert: CorelaneStorageErrors
        expr: sum by (job, instance) (rate(corelane_request_errors_total{error="KAFKA_STORAGE_ERROR"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses requests over a full disk or a damaged partition."

      - alert: CorelaneGroupFallingBehind
        expr: max by (job, group, topic) (corelane_group_lag > 10000 and deriv(corelane_group_lag[15m]) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} falls further behind in {{ $labels.topic }}."
