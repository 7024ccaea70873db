---
minor_changes:
  - >-
    With ``multi_step`` in ``talos_allow``, ``upgrade`` follows the route to the inventory's versions across several
    versions of Talos, Kubernetes and Cilium, and saves a snapshot for each step. Where Git owns a chart, it stops and says
    what to commit. The inventory may hold ``multi_step``, and a pull request may then skip versions.
bugfixes:
  - >-
    A Kubernetes upgrade that was killed while a cluster's only node was drained for its kubelet is finished by the next run.
    That run used to wait for CoreDNS, which had no node to run on.
