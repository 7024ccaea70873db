---
minor_changes:
  - >-
    Patches - In a patch, ``$bundle`` stands for a value of the secrets bundle.
  - >-
    Patches - A new control plane whose encryption providers differ from those of the running ones is refused.
  - >-
    Patches - A config that forbids anonymous requests while the API server has probes is refused.
  - >-
    Patches - Subnets and mask sizes on which the API server or the controller manager would exit are refused, also in
    ``extraArgs``, and so is a pod subnet that is too small for the inventory. ``node-cidr-mask-size`` is refused for
    Talos 1.14. A running cluster's subnets can no longer be replaced through ``extraArgs``.
  - >-
    Patches - On Talos 1.14, the deletion of a document that Kubernetes needs, such as ``KubeAuthenticationConfig``, is
    refused.
  - >-
    Patches - A blank machine is not installed if its config's link selectors or link names would leave it without its
    network.
  - >-
    Patches - ``talos_patches`` takes a single patch without a list, and the name of a cluster may be a number.
  - >-
    Patches - An error in a patch names the file's own line, and the talosctl that a newer kind or key needs.
  - >-
    Patches - An indented tag in a ``.j2`` patch is explained when it breaks the YAML, and gets a warning when it shifts
    a line.
bugfixes:
  - >-
    Patches - A ``quota-backend-bytes`` that is no number of bytes, such as ``8Gi``, is refused, since etcd would not
    start with it.
  - >-
    Patches - A bad subnet that was added to a running cluster can be taken back, without a reboot.
  - >-
    Patches - On contract v1.14, a v1alpha1 section such as ``machine.kubelet`` is accepted once a patch deletes its
    document, so such a cluster can be adopted.
  - >-
    Patches - The keys of an encrypted volume can be changed with a reboot, as long as one key stays.
  - >-
    Patches - Files and disks that would fail each boot are refused, and so are the flags that Talos reserves for etcd,
    the kubelet and kube-proxy.
  - >-
    Patches - A virtual IP document on a worker is refused.
  - >-
    Patches - New disk encryption or a new role for a running node is refused once, with its true cause.
  - >-
    Patches - On a file system that ignores case, a host or group no longer gets the patches of a folder in another
    case.
  - >-
    Patches - A JSON6902 ``replace`` of an absent key adds it, as in Talos.
  - >-
    Patches - A ``KubeEtcdEncryptionConfig`` patch that would list ``secrets`` twice is refused.
  - >-
    Patches - A patch that holds a second Cilium beside the preset's is refused.
breaking_changes:
  - >-
    Patches - A firewall that closes a port which the cluster's own nodes need is refused, also on a cluster that runs
    with it. Run ``plan``, open the ports that it names, and run ``site``.
  - >-
    Patches - ``wakeOnLan: []``, and with talosctl 1.14 an empty list of search domains, used to be dropped from the
    config. The next ``site`` applies them. Take them out of your patches if you do not mean them.
