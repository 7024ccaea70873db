---
# Alerts on talos_metrics_file. They expect status every 15 minutes or more often, and plan and backup every day.
groups:
  - name: bronze-talos
    rules:
      # Until status has written to the file, neither TalosClusterUnhealthy nor TalosJobNotRunning can fire.
      - alert: TalosMetricsMissing
        expr: absent(bronze_talos_last_run_timestamp_seconds{playbook="status"})
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: No metrics of the job status reach Prometheus.

      # A node in maintenance makes its cluster unhealthy too, so silence this for long upgrades.
      - alert: TalosClusterUnhealthy
        expr: bronze_talos_healthy == 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: Cluster {{ $labels.cluster }} is not healthy, or cannot be read. Run diagnose.

      # The file outlives its jobs, so the other alerts say nothing once those have stopped.
      - alert: TalosJobNotRunning
        expr: >-
          time() - bronze_talos_last_run_timestamp_seconds{playbook="status"} > 3600
          or time() - bronze_talos_last_run_timestamp_seconds{playbook="plan"} > 26 * 3600
        labels:
          severity: warning
        annotations:
          summary: The job {{ $labels.playbook }} no longer runs for cluster {{ $labels.cluster }}.

      # It ends after a day, since nobody may ever repeat a playbook such as reboot.
      - alert: TalosPlaybookFailed
        expr: >-
          bronze_talos_last_run_outcome{outcome=~"failed|refused"} == 1
          and ignoring (outcome) time() - bronze_talos_last_run_timestamp_seconds < 26 * 3600
        labels:
          severity: warning
        annotations:
          summary: The last {{ $labels.playbook }} of cluster {{ $labels.cluster }} ended as {{ $labels.outcome }}.

      - alert: TalosPlaybookNeverEnded
        expr: >-
          time() - bronze_talos_last_start_timestamp_seconds > 12 * 3600
          unless bronze_talos_last_run_timestamp_seconds >= bronze_talos_last_start_timestamp_seconds
        labels:
          severity: warning
        annotations:
          summary: The last {{ $labels.playbook }} of cluster {{ $labels.cluster }} was killed, or still runs.

      - alert: TalosBackupTooOld
        expr: time() - bronze_talos_last_backup_timestamp_seconds > 26 * 3600
        labels:
          severity: critical
        annotations:
          summary: Cluster {{ $labels.cluster }} has no snapshot of etcd from the last 26 hours.

      - alert: TalosClusterDrifted
        expr: bronze_talos_drift == 1
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.cluster }} differs from the inventory. Run plan.

      - alert: TalosCertificateRenewalDue
        expr: bronze_talos_certificate_renewal_timestamp_seconds < time()
        labels:
          severity: warning
        annotations:
          summary: The certificate {{ $labels.certificate }} of cluster {{ $labels.cluster }} is near its end.

      - alert: TalosEtcdNearlyFull
        expr: bronze_talos_etcd_size_bytes / bronze_talos_etcd_quota_bytes > 0.8
        labels:
          severity: critical
        annotations:
          summary: etcd on {{ $labels.member }} of cluster {{ $labels.cluster }} is above 80% of its quota. Run defrag.

      - alert: TalosWorkLeft
        expr: bronze_talos_work_left == 1
        for: 8d
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.playbook }} of cluster {{ $labels.cluster }} has been unfinished for over a week.

      - alert: TalosClusterPaused
        expr: bronze_talos_paused == 1
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.cluster }} has been paused for two days.
