---
minor_changes:
  - A contract move that is refused for a changed setting shows the old and the new value, with secrets masked.
  - A wait for the Kubernetes API names the failing checks of ``/readyz`` in one line.
  - A wait for a joining etcd member says that it is still a learner.
  - A broken pipe on the Talos API is reported as a possible refusal of the client certificate. A rotation tries the
    certificate again.
bugfixes:
  - With ``talos_kubelet_serving_certs``, ``rotate`` approves each kubelet's new serving certificate as it rejoins.
    ``kubectl logs`` and ``kubectl exec`` used to fail until the rotation had ended.
  - The module ``kubelet_csr_approve`` waits until a restarted kubelet holds its certificate. It used to be satisfied by a
    request from before the restart.
  - A Node or pod status from an earlier boot or from a snapshot no longer counts as Ready in ``restore``, ``startup``,
    ``resume``, ``site`` or after a reboot. ``restore`` and ``startup`` also wait for the CNI, kube-proxy and CoreDNS.
  - The move to contract v1.14 accepts a discovery endpoint without a trailing slash.
  - The playbooks ``shutdown`` and ``destroy`` no longer spend a minute on releasing the Lease after the control planes
    are gone. On Linux, a request on an open connection to a machine that is off fails after 10 seconds instead of 45.
