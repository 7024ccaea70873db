---
breaking_changes:
  - >-
    ``upgrade`` and ``reboot`` refuse a node whose default boot entry is, or may be, another image than the one that it
    runs. Under GRUB that includes a node that has fallen back after an upgrade, or that an earlier release rolled back.
    Run ``rollback`` for it first.
  - >-
    ``upgrade`` refuses a control plane that has yet to move to its new ``ansible_host``, and a network change that comes
    with a reboot and is not a valid config by itself. Apply the network change with ``site`` first.
  - >-
    ``talos_upgrade`` and the role ``upgrade`` save an etcd snapshot before they upgrade a run's first control plane.
    Under AWX, set ``talos_backup_dir`` to a mounted volume, as ``upgrade`` already needs.
  - >-
    ``node_evacuate_reason`` and the ``reason`` options are only labels. With ``reboot``, ``upgrade`` or ``kubelet`` they
    used to skip ``talos_gates`` and etcd's quorum check. To take out more control planes than etcd can spare, add
    ``downtime`` to ``talos_allow``.
minor_changes:
  - talos_upgrade - takes ``patches``, as ``talos_patch`` does.
bugfixes:
  - >-
    After the old image was picked in the boot menu, ``rollback`` makes it the default, and ``upgrade`` no longer
    overwrites it.
  - A network change that comes with a change that needs a reboot is tried by itself first, with a rollback.
  - After ``talos_window_end``, an interrupted node that has not gone down is returned to service instead of rebooted.
  - talos_patch, talos_patch_together - warn when a change needs a reboot and is therefore not applied.
