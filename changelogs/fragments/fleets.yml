---
minor_changes:
  - >-
    Fleets - The variable ``talos_clusters`` selects the clusters of every playbook, and gives their order.
  - >-
    Fleets - With ``talos_soak``, a cluster must stay healthy for that long before the next one begins.
  - >-
    Fleets - The playbooks ``status``, ``plan`` and ``diagnose`` read several clusters side by side. They and ``backup``
    end with one table for all clusters.
breaking_changes:
  - >-
    Fleets - In an inventory with several clusters, ``upgrade`` and ``reboot`` go on to the next cluster only if the
    previous one is healthy. Set ``talos_clusters`` so that staging comes first, and use it to leave a cluster out.
  - >-
    Fleets - If you have a variable of your own named ``talos_clusters``, rename it.
  - >-
    Fleets - Playbooks that change clusters, ``site`` among them, take one cluster at a time, and stop at the first
    failure. To work on clusters side by side, start a run for each with ``-e talos_clusters=NAME``.
