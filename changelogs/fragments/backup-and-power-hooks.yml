---
minor_changes:
  - "``talos_after_backup_tasks`` names tasks that run for each snapshot that a playbook saves, such as an upload. They see
    ``talos_snapshot_file`` and ``talos_snapshot_checksum``. An upgrade touches no node until they have succeeded."
  - "``talos_power_on_tasks`` names tasks that ``startup`` runs for each machine that is off. For Wake-on-LAN, ``shutdown``
    saves the machines' MAC addresses in ``talos_backup_dir``, as the hidden file ``.CLUSTER.machines.json``."
  - "``examples/hooks`` has task files for an Alertmanager silence, a chat message, an upload to S3, Wake-on-LAN and Redfish."
