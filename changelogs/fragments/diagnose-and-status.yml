---
minor_changes:
  - >-
    Health - The playbook ``diagnose`` and the module ``talos_diagnose`` say what is wrong with a cluster, most basic
    cause first, each with its evidence and the next command. They work while the API is down and nodes are missing, and
    write ``out/diagnosis.json``.
  - >-
    Health - ``status`` shows each API server, the endpoint, and the holder of the VIP.
  - >-
    Health - ``status``, ``plan``, ``backup`` and every playbook that changes a cluster keep ``talos_metrics_file`` up
    to date, for node_exporter's textfile collector. ``examples/prometheus`` has alert rules for it.
  - >-
    Health - ``status`` and ``talos_info`` say whether each cluster is healthy, with the findings of a diagnosis in one
    line each. They also show etcd's size against its quota, the newest snapshot's age, the kubelets' certificates, and
    who is running which playbook at which wave. The result has the new keys ``healthy``, ``findings``, ``unread``,
    ``etcd``, ``snapshot`` and ``run``.
  - >-
    Health - ``talos_fail_on_unhealthy`` only sets the exit code, and ``ailments`` is returned without it too. What used
    to be Ansible warnings is now in the list of findings. A cluster also counts as unhealthy if its CNI, kube-proxy,
    CoreDNS, GitOps controller or root fails, or if a CA or a kubelet's certificate has expired.
  - >-
    Health - With ``talos_support_file``, ``diagnose`` also writes an archive that is made for a public bug report.
breaking_changes:
  - >-
    Health - With ``talos_fail_on_unhealthy``, ``status`` fails if the endpoint or any API server is down. Run it on a
    machine that reaches both.
bugfixes:
  - >-
    Health - A node that goes down while the cluster is read is shown as unreachable, and no longer fails the task.
  - >-
    Health - A cluster that cannot be shown no longer costs the other clusters their status.
