breaking_changes:
  - site - ``talos_longhorn_version`` and ``talos_rook_version`` default to what the cluster runs, and Ceph keeps its image when
    Rook's chart changes. To upgrade, set the variable, or ``cephImage.tag`` in ``talos_rook_cluster_values``.
  - site, plan - refuse a Longhorn, Rook or Ceph version that skips too far, goes back, or needs a newer Kubernetes. For a new
    Rook on Kubernetes 1.30, set ``talos_rook_version`` to a 1.19 release.
  - A muted Ceph health check that may put data at risk, such as ``PG_DEGRADED``, now holds a node back although Ceph says
    ``HEALTH_OK``. To accept it, add its code to ``talos_ceph_ignore``.
  - remove, destroy - with ``wipe_data_disks``, overwrite an OSD's disk that has no TRIM, since Rook could not use it again. That may take
    hours. Set ``talos_storage_zero_osd_disks`` to ``false`` to leave it out.
minor_changes:
  - site - the export gives Ceph's CSI plugins Rook's critical priority classes. Their pods restart once when you commit it. Drain nodes
    first if you mount with ``ceph-fuse`` or ``rbd-nbd``, whose mounts do not survive that.
  - site - with Flux, Rook's cluster waits for the CSI drivers.
bugfixes:
  - A cluster from the preset ``rook-ceph`` can be rolled. Ceph's warnings about ``aes`` keys hold no node back, and the export mutes
    them. The guard also excuses other harmless checks that the CephCluster mutes.
