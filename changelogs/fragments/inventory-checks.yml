---
minor_changes:
  - >-
    Inventory - An inventory file that Ansible does not parse because of its extension, such as ``inventory.YML``, is
    named as the cause. A run also warns of files in ``group_vars`` and ``host_vars`` that set the collection's
    variables and that Ansible leaves unread.
  - >-
    Inventory - A variable of the wrong type or form is explained with an example.
  - >-
    Inventory - The variables ``talos_node_taints`` and ``talos_reboot_mode`` are new, and ``talos_nodes`` also takes
    groups.
  - >-
    Inventory - Nodes and etcd members that the inventory lacks are named, and ``remove`` can take them. A Kubernetes
    upgrade is refused while a control plane is among them.
breaking_changes:
  - >-
    Inventory - The inventory may no longer set ``talos_confirm``, ``talos_confirm_*``, ``talos_nodes``,
    ``talos_rotate``, ``talos_snapshot`` or ``talos_verify``, nor overrides such as ``local_data``, ``wipe_data_disks``,
    ``install_disk``, ``dead_disks`` or ``api_down`` in ``talos_allow``. Remove them there, and give them with ``-e``,
    in a survey or in a play's ``vars``.
  - >-
    Inventory - A path variable such as ``talos_backup_dir`` refuses a URL or a remote location. ``s3://bucket/etcd``
    made a local folder named ``s3:``. Set a local or mounted path, and move the snapshots there.
bugfixes:
  - >-
    Inventory - Every host gets its variables by Ansible's precedence. A role's default no longer beats another host's
    own value.
  - >-
    Inventory - A host that was renamed in the inventory keeps its machine's entry in the record, so that ``remove`` no
    longer wipes it without an evacuation. Records with two entries for one machine are repaired.
security_fixes:
  - >-
    Inventory - A host whose name is a path is refused. Its config was written outside ``out/``.
