---
minor_changes:
  - >-
    Config changes - A label in ``talos_node_labels`` that a worker may not give itself is set through the API, and no
    longer refused.
  - >-
    Config changes - A changed inline manifest is applied to its objects, unless another owner has them.
  - >-
    Config changes - After a change that restarts a control plane or its components, the controller manager and the
    scheduler must each have a leader that keeps renewing its Lease. Without one, ``site`` fails once the nodes have
    their configs, and so does ``status`` with ``talos_fail_on_unhealthy``.
bugfixes:
  - >-
    Config changes - Registry credentials wait for ``upgrade`` up to Talos 1.13, since containerd reads them only at
    boot. Changes that restart the kubelet, such as KubePrism's, go to one worker first.
  - >-
    Config changes - A change of ``registerWithFQDN`` or ``hostname-override`` that renames the Node needs ``rename``.
  - >-
    Config changes - A change of a Node's name is now made by ``upgrade``, which empties and deletes the old Node.
    ``site`` made it live, which could fault a volume.
  - >-
    Config changes - A patch to kube-proxy, CoreDNS or Flannel now reaches their objects. It used to wait for the next
    Kubernetes upgrade. A patch that the nodes have already is not applied by surprise, and arrives with the next change
    to that object.
  - >-
    Config changes - A node's CoreDNS pods are restarted when ``forwardKubeDNSToHost`` or their upstream servers change.
    They kept asking an address that was gone. kube-proxy and Flannel follow KubePrism to another port in the same way.
  - >-
    Config changes - A change to ``TrustedRootsConfig`` now waits for ``upgrade``, since containerd reads the roots only
    as it starts.
  - >-
    Config changes - A change to an inline manifest now reaches an object that ``talosctl upgrade-k8s`` has updated.
