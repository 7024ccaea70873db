---
# Run with: promtool test rules alerts.test.yml
# The clock begins at 0. Each alert must be quiet at first, and must never fire for the cluster `fine`.
rule_files: [alerts.yml]
evaluation_interval: 30m
tests:
  - name: TalosMetricsMissing
    interval: 30m
    input_series:
      - series: bronze_talos_last_run_timestamp_seconds{cluster="prod", playbook="status"}
        values: 0+1800x2
      - series: bronze_talos_last_run_timestamp_seconds{cluster="prod", playbook="backup"}
        values: 0+0x6
    alert_rule_test:
      - {alertname: TalosMetricsMissing, eval_time: 2h}
      - alertname: TalosMetricsMissing
        eval_time: 3h
        exp_alerts:
          - exp_labels: {playbook: status, severity: warning}
            exp_annotations:
              summary: No metrics of the job status reach Prometheus.

  - name: TalosClusterUnhealthy
    interval: 30m
    input_series:
      - series: bronze_talos_healthy{cluster="prod"}
        values: 1 0 0
      - series: bronze_talos_healthy{cluster="fine"}
        values: 1 1 0
    alert_rule_test:
      - {alertname: TalosClusterUnhealthy, eval_time: 30m}
      - alertname: TalosClusterUnhealthy
        eval_time: 1h
        exp_alerts:
          - exp_labels: {cluster: prod, severity: critical}
            exp_annotations:
              summary: Cluster prod is not healthy, or cannot be read. Run diagnose.

  - name: TalosJobNotRunning
    interval: 30m
    input_series:
      - series: bronze_talos_last_run_timestamp_seconds{cluster="prod", playbook="status"}
        values: 0+0x4
      - series: bronze_talos_last_run_timestamp_seconds{cluster="fine", playbook="status"}
        values: 0+1800x4
      - series: bronze_talos_last_run_timestamp_seconds{cluster="fine", playbook="plan"}
        values: 0+0x4
    alert_rule_test:
      - {alertname: TalosJobNotRunning, eval_time: 1h}
      - alertname: TalosJobNotRunning
        eval_time: 2h
        exp_alerts:
          - exp_labels: {cluster: prod, playbook: status, severity: warning}
            exp_annotations:
              summary: The job status no longer runs for cluster prod.

  - name: TalosPlaybookFailed
    interval: 30m
    input_series:
      - series: bronze_talos_last_run_outcome{cluster="prod", playbook="upgrade", outcome="failed"}
        values: 0 1+0x60
      - series: bronze_talos_last_run_timestamp_seconds{cluster="prod", playbook="upgrade"}
        values: 0 1800+0x60
      - series: bronze_talos_last_run_outcome{cluster="fine", playbook="upgrade", outcome="unfinished"}
        values: 1+0x60
      - series: bronze_talos_last_run_timestamp_seconds{cluster="fine", playbook="upgrade"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: TalosPlaybookFailed, eval_time: 0m}
      - alertname: TalosPlaybookFailed
        eval_time: 1h
        exp_alerts:
          - exp_labels: {cluster: prod, playbook: upgrade, outcome: failed, severity: warning}
            exp_annotations:
              summary: The last upgrade of cluster prod ended as failed.
      - {alertname: TalosPlaybookFailed, eval_time: 27h}

  - name: TalosPlaybookNeverEnded
    interval: 30m
    input_series:
      - series: bronze_talos_last_start_timestamp_seconds{cluster="prod", playbook="upgrade"}
        values: 0+0x26
      - series: bronze_talos_last_start_timestamp_seconds{cluster="fine", playbook="upgrade"}
        values: 0+0x26
      - series: bronze_talos_last_run_timestamp_seconds{cluster="fine", playbook="upgrade"}
        values: _ 1800+0x25
    alert_rule_test:
      - {alertname: TalosPlaybookNeverEnded, eval_time: 12h}
      - alertname: TalosPlaybookNeverEnded
        eval_time: 13h
        exp_alerts:
          - exp_labels: {cluster: prod, playbook: upgrade, severity: warning}
            exp_annotations:
              summary: The last upgrade of cluster prod was killed, or still runs.

  - name: TalosBackupTooOld
    interval: 30m
    input_series:
      - series: bronze_talos_last_backup_timestamp_seconds{cluster="prod"}
        values: 0+0x54
      - series: bronze_talos_last_backup_timestamp_seconds{cluster="fine"}
        values: 0+0x47 86400+0x6
    alert_rule_test:
      - {alertname: TalosBackupTooOld, eval_time: 26h}
      - alertname: TalosBackupTooOld
        eval_time: 27h
        exp_alerts:
          - exp_labels: {cluster: prod, severity: critical}
            exp_annotations:
              summary: Cluster prod has no snapshot of etcd from the last 26 hours.

  - name: TalosClusterDrifted
    interval: 30m
    input_series:
      - series: bronze_talos_drift{cluster="prod"}
        values: 1+0x96
      - series: bronze_talos_drift{cluster="fine"}
        values: 1+0x47 0+0x48
    alert_rule_test:
      - {alertname: TalosClusterDrifted, eval_time: 47h}
      - alertname: TalosClusterDrifted
        eval_time: 2d
        exp_alerts:
          - exp_labels: {cluster: prod, severity: warning}
            exp_annotations:
              summary: Cluster prod differs from the inventory. Run plan.

  - name: TalosCertificateRenewalDue
    interval: 30m
    input_series:
      - series: bronze_talos_certificate_renewal_timestamp_seconds{cluster="prod", certificate="Talos CA"}
        values: 3000+0x2
      - series: bronze_talos_certificate_renewal_timestamp_seconds{cluster="fine", certificate="Talos CA"}
        values: 86400+0x2
    alert_rule_test:
      - {alertname: TalosCertificateRenewalDue, eval_time: 30m}
      - alertname: TalosCertificateRenewalDue
        eval_time: 1h
        exp_alerts:
          - exp_labels: {cluster: prod, certificate: Talos CA, severity: warning}
            exp_annotations:
              summary: The certificate Talos CA of cluster prod is near its end.

  - name: TalosEtcdNearlyFull
    interval: 30m
    input_series:
      - series: bronze_talos_etcd_size_bytes{cluster="prod", member="cp1"}
        values: 70 90
      - series: bronze_talos_etcd_quota_bytes{cluster="prod", member="cp1"}
        values: 100 100
      - series: bronze_talos_etcd_size_bytes{cluster="fine", member="cp1"}
        values: 70 90
      - series: bronze_talos_etcd_quota_bytes{cluster="fine", member="cp1"}
        values: 200 200
    alert_rule_test:
      - {alertname: TalosEtcdNearlyFull, eval_time: 0m}
      - alertname: TalosEtcdNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {cluster: prod, member: cp1, severity: critical}
            exp_annotations:
              summary: etcd on cp1 of cluster prod is above 80% of its quota. Run defrag.

  - name: TalosWorkLeft
    interval: 30m
    input_series:
      - series: bronze_talos_work_left{cluster="prod", playbook="upgrade"}
        values: 1+0x384
      - series: bronze_talos_work_left{cluster="fine", playbook="upgrade"}
        values: 1+0x335 0+0x48
    alert_rule_test:
      - {alertname: TalosWorkLeft, eval_time: 7d}
      - alertname: TalosWorkLeft
        eval_time: 8d
        exp_alerts:
          - exp_labels: {cluster: prod, playbook: upgrade, severity: warning}
            exp_annotations:
              summary: The upgrade of cluster prod has been unfinished for over a week.

  - name: TalosClusterPaused
    interval: 30m
    input_series:
      - series: bronze_talos_paused{cluster="prod"}
        values: 1+0x96
      - series: bronze_talos_paused{cluster="fine"}
        values: 0+0x96
    alert_rule_test:
      - {alertname: TalosClusterPaused, eval_time: 47h}
      - alertname: TalosClusterPaused
        eval_time: 2d
        exp_alerts:
          - exp_labels: {cluster: prod, severity: warning}
            exp_annotations:
              summary: Cluster prod has been paused for two days.
