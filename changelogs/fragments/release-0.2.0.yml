---
release_summary: |
  This release can repair a cluster (``diagnose``, ``reinstall``, ``defrag``, ``rotate``), and upgrade it unattended across
  several versions, in maintenance windows and cluster by cluster. It supports Talos 1.13 and 1.14, Flux, Rook and IPv6.

  To port a project from 0.1.0:

  1. Back up the cluster folder, and run ``backup`` with the old release.
  2. Install the collection, ``kubernetes.core`` 6.4.0 or later, and ``requirements.txt`` in every checkout and execution
     environment **at the same time**. The first run that writes converts the cluster record, which 0.1.0 then refuses.
  3. In the inventory, replace ``talos_argocd_enabled: false`` with ``talos_gitops: none``; delete it if it is true. Move
     ``talos_confirm``, ``talos_nodes`` and other variables for one run out of the inventory, to ``-e``.
  4. If the cluster folder has a folder ``bootstrap/`` with other files of yours, rename it. ``site`` now applies its manifests.
  5. If the inventory has several clusters, set ``talos_clusters`` to their order. Playbooks now take one cluster at a time.
  6. If your own plays call the collection's modules, read the entries for Modules under "Breaking Changes".
  7. If a scheduled job relies on ``plan`` failing for an unreachable node, set ``talos_fail_on_drift``.
  8. Run ``validate`` and then ``plan``. Each refusal names its remedy, and the plan names the pods that will restart.
  9. Run ``site`` once. Commit the new ``.gitignore`` files and the changes in ``gitops/``.

  "Breaking Changes" has the other new refusals, each with its remedy.
