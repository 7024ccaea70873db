---
minor_changes:
  - >-
    Power - The ``startup`` playbook names the KubeVirt virtual machines that a shutdown or a power cut has left off.
breaking_changes:
  - >-
    Power - A shutdown of the whole cluster is refused while Argo CD or Flux owns a database's annotation
    ``cnpg.io/hibernation`` with the value ``off``. Remove the annotation in Git, and run the command of your UPS host
    once with ``--check``.
  - >-
    Power - ``shutdown`` needs ``downtime`` in ``talos_allow`` to switch off the control plane whose own address is the
    endpoint, unless the whole cluster goes off.
bugfixes:
  - >-
    Power - A shutdown of the whole cluster stops pods with only local volumes last, since storage such as Mayastor
    depends on them. It also stops a controller's pods that mount NFS or iSCSI without a claim.
  - >-
    Power - ``shutdown`` fails if a machine stays on, as with a secrets bundle that the nodes do not trust. It also
    fails if no node answers, unless a run from the same cluster folder has switched the cluster off.
