---
breaking_changes:
  - >-
    cilium_bootstrap - a task without ``state`` or ``wait`` now installs, repairs and updates Cilium as the inventory
    describes it, and fails if the cluster does not answer. Add ``state: rendered`` to a task that is only to render.
    A task with ``wait``, or with its own ``version``, ``values`` or ``tunnel``, still neither installs nor changes
    Cilium unless it has a ``state``.
minor_changes:
  - >-
    The pages of ``talos_patch``, ``talos_upgrade``, ``cilium_bootstrap`` and ``longhorn_disk_register`` list the inventory
    variables that they read. These modules return ``before`` and ``after``. They warn, and return ``inventory_drift``,
    when a task's options or ``vars`` differ from the inventory.
  - cilium_bootstrap - takes ``state``, and installs Cilium on an ``unmanaged`` cluster that has no CNI, with consent.
  - talos_upgrade - takes ``image``, ``schematic`` and ``extensions``.
  - longhorn_disk_register - takes ``node_tags``, and returns ``changed_hosts``.
bugfixes:
  - >-
    The recaps of ``site`` and ``upgrade`` count a change for the node that it was made to, and not for the first control
    plane. The beginning and the end of a node's maintenance, the image pull and the snapshot are no changes.
  - If Cilium's DaemonSet was deleted and ``talos_cilium_version`` is unset, it comes back in the version that ran.
  - talos_upgrade - check mode predicts no change after ``talos_window_end``.
security_fixes:
  - A value from Vault or SOPS is also masked where a variable's template makes it the key of a mapping.
