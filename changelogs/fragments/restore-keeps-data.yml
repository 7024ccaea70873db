---
breaking_changes:
  - >-
    restore - it refuses when wiping a control plane would destroy a local volume, a pod's ``hostPath`` or other data under
    ``/var``, or when a member's database file cannot be copied first. Save what it names, then add ``local_data`` to
    ``talos_allow``.
  - >-
    restore - it fails at its end while a Longhorn volume has no replica on a node that answers. Bring the node up, or add
    its name to ``talos_confirm`` if it is gone for good, and run ``restore`` again.
minor_changes:
  - >-
    restore - a copy of an etcd member's database file can be restored, with ``unverified_snapshot`` in ``talos_allow``.
  - restore - it prints and returns what it destroyed, what it corrected, and the steps that are left.
bugfixes:
  - >-
    restore - Longhorn no longer serves empty or outdated data from a replica that has moved or failed since the snapshot,
    and no longer deletes later replicas as orphans by itself.
  - restore - when etcd has no quorum, each member's database file is saved before the wipe.
security_fixes:
  - >-
    restore - a bootstrap token or a published CA that a rotation had replaced is removed again after a snapshot has
    brought it back.
