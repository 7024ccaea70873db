---
minor_changes:
  - The variable ``talos_clusters`` selects the clusters of every playbook, and gives their order.
  - With ``talos_soak``, a cluster must stay healthy for that long before the next one begins.
  - The playbooks ``status``, ``plan`` and ``diagnose`` read several clusters side by side. They and ``backup`` end with one
    table for all clusters.
  - The AWX example has ``configure-fleet.yml``, which creates a workflow with an upgrade job for each cluster.
breaking_changes:
  - In an inventory with several clusters, ``upgrade`` and ``reboot`` go on to the next cluster only if the
    previous one is healthy. Set ``talos_clusters`` so that staging comes first, and use it to leave a cluster out.
  - If you have a variable of your own named ``talos_clusters``, rename it.
