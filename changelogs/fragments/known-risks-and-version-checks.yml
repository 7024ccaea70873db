---
minor_changes:
  - >-
    Upgrades - ``upgrade`` and ``rollback`` refuse a withdrawn release of Talos, and steps that are known to break this
    cluster, such as Talos 1.13.8 with ``iscsi-tools``. ``site`` does the same for a step of Cilium. ``untested`` in
    ``talos_allow`` lets them pass with a warning.
  - >-
    Upgrades - A Talos or Kubernetes that is newer than the collection's tables passes with ``untested``, which only the
    step to it needs.
  - >-
    Upgrades - An upgrade by tuppr that is running blocks whatever takes nodes through their maintenance.
  - >-
    Upgrades - A Kubernetes upgrade is refused before its first change if a patch has a feature gate, flag, admission
    plugin or API version that the new version has removed or locked, or if the cluster stores objects that it cannot
    read. ``validate`` and ``render`` refuse such settings for the inventory's version. Every API server is asked about
    deprecated APIs.
  - >-
    Upgrades - An upgrade that moves etcd to 3.7 is refused until every member runs 3.6.11, so take the control planes
    to Talos 1.12.8 or 1.13.2 before 1.14. Likewise, take them to 1.10.9 before 1.11. Flags that the node's etcd has
    removed are refused.
bugfixes:
  - >-
    Upgrades - A cluster whose Kubernetes is too old for its Cilium can upgrade Kubernetes without ``untested``.
  - >-
    Upgrades - ``site`` refuses a machine that has booted a Talos which does not support the cluster's Kubernetes before
    it changes anything. It used to fail at that machine's install.
  - >-
    Upgrades - ``site`` and ``reinstall`` refuse to install a node whose Talos does not support the Kubernetes that the
    cluster still runs, or whose etcd is too new for the running members. The message gives the versions with which the
    node can join.
  - >-
    Upgrades - ``site`` warns if a new Cilium is tested with the inventory's Kubernetes, but not with the one that still
    runs.
  - >-
    Upgrades - A Kubernetes upgrade that was killed while a cluster's only node was drained for its kubelet is finished
    by the next run. That run used to wait for CoreDNS, which had no node to run on.
  - >-
    Upgrades - A running Cilium is judged before a Kubernetes upgrade whoever owns it. ``untested`` in ``talos_allow``
    lets a pair pass that is not known to be tested.
