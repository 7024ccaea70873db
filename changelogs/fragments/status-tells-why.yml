---
minor_changes:
  - status, talos_info - they say whether each cluster is healthy, with the findings of a diagnosis in one line each.
    They also show etcd's size against its quota, the newest snapshot's age, the kubelets' certificates, and who is
    running which playbook at which wave. The result has the new keys ``healthy``, ``findings``, ``unread``, ``etcd``,
    ``snapshot`` and ``run``.
  - status, talos_info - ``talos_fail_on_unhealthy`` only sets the exit code, and ``ailments`` is returned without it
    too. What used to be Ansible warnings is now in the list of findings. A cluster also counts as unhealthy if its CNI,
    kube-proxy, CoreDNS, GitOps controller or root fails, or if a CA or a kubelet's certificate has expired.
  - credentials - readers may get the cluster's Lease and those of the controller manager and the scheduler. Run
    ``credentials`` once, so that a reader's ``status`` can show who is at work.
bugfixes:
  - status, talos_info - a cluster that cannot be shown no longer costs the other clusters their status.
