---
breaking_changes:
  - >-
    Playbooks that change clusters, ``site`` among them, take one cluster at a time, and stop at the first failure. To
    work on clusters side by side, start a run for each with ``-e talos_clusters=NAME``.
  - >-
    In a node's hook, ``ansible_play_batch`` has all the cluster's hosts of the run, and no longer only those of the wave.
    So a task with ``run_once`` that fails there stops the rollout even if the hook rescues it. Give it ``ignore_errors`` instead.
  - >-
    Every playbook that changes clusters refuses ``--skip-tags always``, as ``site`` does. To skip tasks of your own, give
    them another tag.
bugfixes:
  - A failure that a node's hook rescues by itself no longer stops the other nodes of the wave.
