---
minor_changes:
  - The variable ``talos_storage_servers`` names pods that serve other pods' volumes, such as an NFS server. A drain and a
    shutdown stop them after their clients.
  - The ``startup`` playbook names the KubeVirt virtual machines that a shutdown or a power cut has left off.
breaking_changes:
  - A node needs ``downtime`` in ``talos_allow`` if a CloudNativePG database would have too few synchronous standbys without
    it, since its commits would hang. To go without that consent, add an instance or set ``dataDurability`` to ``preferred``.
  - A shutdown of the whole cluster is refused while Argo CD or Flux owns a database's annotation ``cnpg.io/hibernation``
    with the value ``off``. Remove the annotation in Git, and run the command of your UPS host once with ``--check``.
bugfixes:
  - A drain of a single node, of the only worker or of the node with all OSDs no longer times out. Pods with volumes leave
    first, their volumes detach, and then the other pods leave. Storage daemons with nowhere to go stay.
    ``talos_drain_timeout`` now holds for each of these stages.
  - A drain no longer waits for the generic ephemeral volume, or the Longhorn volume, of a DaemonSet's pod to detach.
  - A shutdown of the whole cluster stops pods with only local volumes last, since storage such as Mayastor depends on
    them. It also stops a controller's pods that mount NFS or iSCSI without a claim.
  - A rotation of ``kubernetes_ca`` is refused while a database on several nodes runs CloudNativePG before 1.28.3, or 1.29.0.
    Its pods do not reload the CA, so the rotation stalled in a drain.
