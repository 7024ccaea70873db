---
breaking_changes:
  - >-
    A firewall that closes a port which the cluster's own nodes need is refused, also on a cluster that runs with it. Run
    ``plan``, open the ports that it names, and run ``site``.
  - >-
    ``wakeOnLan: []``, and with talosctl 1.14 an empty list of search domains, used to be dropped from the config. The next
    ``site`` applies them. Take them out of your patches if you do not mean them.
minor_changes:
  - >-
    Subnets and mask sizes on which the API server or the controller manager would exit are refused, also in ``extraArgs``, and
    so is a pod subnet that is too small for the inventory. ``node-cidr-mask-size`` is refused for Talos 1.14. A running
    cluster's subnets can no longer be replaced through ``extraArgs``.
  - On Talos 1.14, the deletion of a document that Kubernetes needs, such as ``KubeAuthenticationConfig``, is refused.
  - A blank machine is not installed if its config's link selectors or link names would leave it without its network.
bugfixes:
  - A bad subnet that was added to a running cluster can be taken back, without a reboot.
  - >-
    On contract v1.14, a v1alpha1 section such as ``machine.kubelet`` is accepted once a patch deletes its document, so such a
    cluster can be adopted.
  - The keys of an encrypted volume can be changed with a reboot, as long as one key stays.
