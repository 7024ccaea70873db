---
minor_changes:
  - >-
    With ``multi_step`` in ``talos_allow``, ``upgrade`` follows the route to the inventory's versions across several
    versions of Talos, Kubernetes and Cilium, and saves a snapshot for each step. Where Git owns a chart, it stops and says
    what to commit. The inventory may hold ``multi_step``, and a pull request may then skip versions.
bugfixes:
  - >-
    ``site`` and ``reinstall`` refuse to install a node whose Talos does not support the Kubernetes that the cluster still runs, or
    whose etcd is too new for the running members. The message gives the versions with which the node can join.
  - >-
    ``site`` warns if a new Cilium is tested with the inventory's Kubernetes, but not with the one that still runs.
  - >-
    The export of Rook before 1.19 keeps Ceph's running image even if the values set ``cephImage``, which those charts ignore.
  - >-
    A Kubernetes upgrade that was killed while a cluster's only node was drained for its kubelet is finished by the next run.
    That run used to wait for CoreDNS, which had no node to run on.
