---
minor_changes:
  - Talos 1.13 and 1.14 work with their own talosctl, and so do contracts v1.13 and v1.14.
  - Each node pulls its installer before any is cordoned.
  - >-
    ``plan``, ``status`` and ``resume`` report an image that is installed and that the next reboot starts.
    ``talos_info`` returns it as ``armed``.
  - A staged config that the inventory does not ask for is drift, and is dropped before every reboot.
  - A control plane that has stopped waiting for etcd is rebooted, and joins.
  - longhorn_patches filter - the new option ``version`` gives the form for Talos before 1.12.
bugfixes:
  - Upgrades and image pulls no longer fail with talosctl 1.13, and ``remove`` ends with talosctl 1.14.
  - A rerun no longer installs a second time in one boot, which erased the running image from Talos 1.13 on.
  - >-
    An upgrade that would lose a board's overlay, replace an image that no Image Factory built, or change the
    Secure Boot signer is refused. ``replace_image`` in ``talos_allow`` is the consent.
  - >-
    A new ``talos_endpoint`` that would make the pods' tokens invalid is refused. ``endpoint`` in ``talos_allow`` is
    the consent.
  - >-
    Registry credentials wait for ``upgrade`` up to Talos 1.13, since containerd reads them only at boot. Changes that
    restart the kubelet, such as KubePrism's, go to one worker first.
  - The installer gets the new ``machine.install``, and the running config is validated for the target beforehand.
  - A change of ``registerWithFQDN`` or ``hostname-override`` that renames the Node needs ``rename``.
  - An API server on another port than 6443 is found.
  - A data folder that is not mounted yet is no longer taken for an empty one.
  - A bootstrap that found the port closed is sent again, and a snapshot that may have arrived is not.
  - A machine that has Talos on a disk is planned as what it is, and another install disk is refused.
  - Longhorn's volume is accepted by Talos 1.10 and 1.11.
  - talosctl is given no proxy, a difference between clocks is named, and slow work may take ``talos_wait_timeout``.
