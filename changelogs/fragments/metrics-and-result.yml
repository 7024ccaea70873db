minor_changes:
  - status, plan, backup and every playbook that changes a cluster - keep ``talos_metrics_file`` up to date, for
    node_exporter's textfile collector. ``examples/prometheus`` has alert rules for it.
  - playbooks that change a cluster - run ``talos_start_tasks`` and ``talos_finish_tasks``, leave their outcome in the
    artifact ``bronze_talos_result``, and end by saying what work is left.
  - The variable ``talos_metrics_file`` needs the Python package ``prometheus-client``. Install ``requirements.txt`` again.
