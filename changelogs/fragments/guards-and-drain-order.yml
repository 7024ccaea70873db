---
breaking_changes:
  - >-
    Node maintenance - ``node_evacuate_reason`` and the ``reason`` options are only labels. With ``reboot``, ``upgrade``
    or ``kubelet`` they used to skip ``talos_gates`` and etcd's quorum check. To take out more control planes than etcd
    can spare, add ``downtime`` to ``talos_allow``.
  - >-
    Node maintenance - A node needs ``downtime`` in ``talos_allow`` if a CloudNativePG database would have too few
    synchronous standbys without it, since its commits would hang. To go without that consent, add an instance or set
    ``dataDurability`` to ``preferred``.
  - >-
    Node maintenance - A run that takes several nodes down is refused while volumes use an unknown CSI driver. Add a
    gate with ``csi_driver`` (the manual has gates for Mayastor and LINSTOR), or list a driver that does not replicate
    across the nodes in ``talos_csi_ignore``.
bugfixes:
  - >-
    Node maintenance - A Node or pod status from an earlier boot or from a snapshot no longer counts as Ready in
    ``restore``, ``startup``, ``resume``, ``site`` or after a reboot. ``restore`` and ``startup`` also wait for the CNI,
    kube-proxy and CoreDNS.
  - >-
    Node maintenance - A drain of a single node, of the only worker or of the node with all OSDs no longer times out.
    Pods with volumes leave first, their volumes detach, and then the other pods leave. Storage daemons with nowhere to
    go stay. ``talos_drain_timeout`` now holds for each of these stages.
  - >-
    Node maintenance - A drain no longer waits for the generic ephemeral volume, or the Longhorn volume, of a
    DaemonSet's pod to detach.
  - >-
    Node maintenance - A drain waits for an operator that has a pod under two of its budgets for a moment.
minor_changes:
  - >-
    Node maintenance - The variable ``talos_storage_servers`` names pods that serve other pods' volumes, such as an NFS
    server. A drain and a shutdown stop them after their clients.
  - >-
    Node maintenance - A gate may read a ``path`` of the Kubernetes API, such as a Service's REST API through the proxy.
  - >-
    Node maintenance - Upgrades, reboots, evacuations and removals find Ceph and CloudNativePG by themselves, and wait
    for them. A lingering Ceph warning now holds a storage node back until its code is in ``talos_ceph_ignore``.
  - >-
    Node maintenance - ``talos_gates`` are conditions of your own, checked before each node's maintenance.
  - >-
    Node maintenance - ``evacuate`` judges all named nodes together first. A control plane gives up etcd's leadership,
    and a second one needs ``downtime``.
