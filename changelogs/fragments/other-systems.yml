---
minor_changes:
  - "``talos_gitops: flux`` installs Flux, hands Cilium over to it, and exports HelmReleases."
  - "``talos_confirm_cni`` takes the running Cilium of an unmanaged cluster under the preset."
  - The storage preset ``rook-ceph`` prepares a raw volume, and exports Rook.
  - >-
    Upgrades, reboots, evacuations and removals find Ceph and CloudNativePG by themselves, and wait for them. A lingering
    Ceph warning now holds a storage node back until its code is in ``talos_ceph_ignore``.
  - "``talos_gates`` are conditions of your own, checked before each node's maintenance."
  - >-
    ``secrets.sops.yaml`` and patches that SOPS has encrypted are decrypted in memory. ``talos_encrypt_secrets: sops``
    creates the bundle that way.
  - The playbook ``import_topf`` converts a topf project, templates included.
  - >-
    ``import_talhelper`` now needs ``sops`` and a key for a project's encrypted files. What it writes from them is
    encrypted too, and needs no lookup.
  - The next ``site`` updates the admission guard, so that it allows a takeover.
bugfixes:
  - >-
    ``import_talhelper`` follows talhelper in its override switches, ``machineSpec``, ``talenv``, substitution, numbers
    and installer tags, and names a pinned kubelet or an image that a patch sets.
  - >-
    A schematic's ID is the Image Factory's also with ``bootloader: none``, an overlay without a name, and values that
    need quotes.
  - A JSON6902 ``replace`` of an absent key adds it, as in Talos.
  - A ``KubeEtcdEncryptionConfig`` patch that would list ``secrets`` twice is refused.
  - A patch that holds a second Cilium beside the preset's is refused.
  - A drain waits for an operator that has a pod under two of its budgets for a moment.
