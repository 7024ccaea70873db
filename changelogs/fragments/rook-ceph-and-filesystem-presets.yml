---
minor_changes:
  - >-
    Storage - The storage preset ``filesystem`` mounts a data disk at ``/var/mnt/local-path-provisioner``. An operation
    that would erase its data or leave it out of reach needs ``local_data``. This also holds for a user volume of that
    name from your own patch, when you remove its node or take it out of the config.
  - >-
    Storage - The storage preset ``rook-ceph`` prepares a raw volume, and exports Rook.
  - >-
    Storage - The export gives Ceph's CSI plugins Rook's critical priority classes. Their pods restart once when you
    commit it. Drain nodes first if you mount with ``ceph-fuse`` or ``rbd-nbd``, whose mounts do not survive that.
  - >-
    Storage - With Flux, Rook's cluster waits for the CSI drivers.
bugfixes:
  - >-
    Storage - The playbook ``replace_disk`` returns a node to service after a failed ``resume``.
  - >-
    Storage - The export of Rook before 1.19 keeps Ceph's running image even if the values set ``cephImage``, which
    those charts ignore.
  - >-
    Storage - A run of ``replace_disk`` that was killed just after the node's reboot no longer makes the next run reboot
    it again.
  - >-
    Storage - A cluster from the preset ``rook-ceph`` can be rolled. Ceph's warnings about ``aes`` keys hold no node
    back, and the export mutes them. The guard also excuses other harmless checks that the CephCluster mutes.
breaking_changes:
  - >-
    Storage - ``talos_longhorn_version`` and ``talos_rook_version`` default to what the cluster runs, and Ceph keeps its
    image when Rook's chart changes. To upgrade, set the variable, or ``cephImage.tag`` in
    ``talos_rook_cluster_values``.
  - >-
    Storage - ``site`` and ``plan`` refuse a Longhorn, Rook or Ceph version that skips too far, goes back, or needs a
    newer Kubernetes. For a new Rook on Kubernetes 1.30, set ``talos_rook_version`` to a 1.19 release.
  - >-
    Storage - A muted Ceph health check that may put data at risk, such as ``PG_DEGRADED``, now holds a node back
    although Ceph says ``HEALTH_OK``. To accept it, add its code to ``talos_ceph_ignore``.
  - >-
    Storage - With ``wipe_data_disks``, ``remove`` and ``destroy`` overwrite an OSD's disk that has no TRIM, since Rook
    could not use it again. That may take hours. Set ``talos_storage_zero_osd_disks`` to ``false`` to leave it out.
