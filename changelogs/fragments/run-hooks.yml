---
minor_changes:
  - >-
    Hooks - ``talos_after_backup_tasks`` names tasks that run for each snapshot that a playbook saves, such as an
    upload. They see ``talos_snapshot_file`` and ``talos_snapshot_checksum``. An upgrade touches no node until they have
    succeeded.
  - >-
    Hooks - ``talos_power_on_tasks`` names tasks that ``startup`` runs for each machine that is off. For Wake-on-LAN,
    ``shutdown`` saves the machines' MAC addresses in ``talos_backup_dir``, as the hidden file
    ``.CLUSTER.machines.json``.
  - >-
    Hooks - ``examples/hooks`` has task files for an Alertmanager silence, a chat message, an upload to S3, Wake-on-LAN
    and Redfish.
  - >-
    Hooks - Playbooks that change a cluster run ``talos_start_tasks`` and ``talos_finish_tasks``, leave their outcome in
    the artifact ``bronze_talos_result``, and end by saying what work is left.
  - >-
    Hooks - ``talos_before_node_tasks`` and ``talos_after_node_tasks`` also run around each reboot of ``rotate`` and
    ``replace_disk``.
breaking_changes:
  - >-
    Hooks - In a node's hook, ``ansible_play_batch`` has all the cluster's hosts of the run, and no longer only those of
    the wave. So a task with ``run_once`` that fails there stops the rollout even if the hook rescues it. Give it
    ``ignore_errors`` instead.
bugfixes:
  - >-
    Hooks - A failure that a node's hook rescues by itself no longer stops the other nodes of the wave.
