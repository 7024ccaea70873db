---
minor_changes:
  - >-
    Backup and restore - With ``talos_verify``, ``backup`` checks a snapshot instead of taking one (module
    ``talos_verify_snapshot``).
  - >-
    Backup and restore - ``talos_snapshot=latest`` restores the cluster's newest snapshot. Name a file that is called
    latest as ``./latest``.
  - >-
    Backup and restore - A copy of an etcd member's database file can be restored, with ``unverified_snapshot`` in
    ``talos_allow``.
  - >-
    Backup and restore - ``restore`` prints and returns what it destroyed, what it corrected, and the steps that are
    left.
  - >-
    Backup and restore - The playbook ``restore`` refuses a snapshot whose Secrets the bundle cannot read, and names the
    older bundle that can.
bugfixes:
  - >-
    Backup and restore - ``restore`` wipes a control plane again if it has rejoined the old etcd while the others were
    still stopping. The run used to wait for it until its deadline.
  - >-
    Backup and restore - A snapshot that was taken under etcd's ``NOSPACE`` alarm restores to a cluster that takes
    writes, and ``talos_verify`` passes it. A cluster that has the alarm can be restored, and a snapshot that would fill
    etcd's quota is refused before the wipe.
  - >-
    Backup and restore - With a stale secrets bundle, ``backup`` names the bundle, and no longer blames etcd.
  - >-
    Backup and restore - After a restore, Longhorn no longer serves empty or outdated data from a replica that has moved
    or failed since the snapshot, and no longer deletes later replicas as orphans by itself.
  - >-
    Backup and restore - When etcd has no quorum, ``restore`` saves each member's database file before the wipe.
  - >-
    Backup and restore - ``backup`` works while etcd has an alarm.
breaking_changes:
  - >-
    Backup and restore - ``restore`` refuses when wiping a control plane would destroy a local volume, a pod's
    ``hostPath`` or other data under ``/var``, or when a member's database file cannot be copied first. Save what it
    names, then add ``local_data`` to ``talos_allow``.
  - >-
    Backup and restore - ``restore`` fails at its end while a Longhorn volume has no replica on a node that answers.
    Bring the node up, or add its name to ``talos_confirm`` if it is gone for good, and run ``restore`` again.
security_fixes:
  - >-
    Backup and restore - A bootstrap token or a published CA that a rotation had replaced is removed again after a
    snapshot has brought it back.
