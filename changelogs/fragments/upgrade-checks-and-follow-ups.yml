minor_changes:
  - A Kubernetes upgrade is refused before its first change if a patch has a feature gate, flag, admission plugin or API
    version that the new version has removed or locked, or if the cluster stores objects that it cannot read. ``validate``
    and ``render`` refuse such settings for the inventory's version. Every API server is asked about deprecated APIs.
  - An upgrade that moves etcd to 3.7 is refused until every member runs 3.6.11, so take the control planes to Talos 1.12.8
    or 1.13.2 before 1.14. Likewise, take them to 1.10.9 before 1.11. Flags that the node's etcd has removed are refused.
  - After a change that restarts a control plane or its components, the controller manager and the scheduler must each have
    a leader that keeps renewing its Lease. Without one, ``site`` fails once the nodes have their configs, and so does
    ``status`` with ``talos_fail_on_unhealthy``.
bugfixes:
  - A patch to kube-proxy, CoreDNS or Flannel now reaches their objects. It used to wait for the next Kubernetes upgrade. A
    patch that the nodes have already is not applied by surprise, and arrives with the next change to that object.
  - A node's CoreDNS pods are restarted when ``forwardKubeDNSToHost`` or their upstream servers change. They kept asking an
    address that was gone. kube-proxy and Flannel follow KubePrism to another port in the same way.
  - A change to ``TrustedRootsConfig`` now waits for ``upgrade``, since containerd reads the roots only as it starts.
  - A change to an inline manifest now reaches an object that ``talosctl upgrade-k8s`` has updated.
