---
breaking_changes:
  - >-
    Upgrades - A machine is no longer reinstalled with the outdated image in the ``installer-image.yaml`` that ``adopt``
    wrote. Delete that file when the refusal names it.
  - >-
    Upgrades - ``upgrade`` and ``reboot`` refuse a node whose default boot entry is, or may be, another image than the
    one that it runs. Under GRUB that includes a node that has fallen back after an upgrade, or that an earlier release
    rolled back. Run ``rollback`` for it first.
  - >-
    Upgrades - ``upgrade`` refuses a control plane that has yet to move to its new ``ansible_host``, and a network
    change that comes with a reboot and is not a valid config by itself. Apply the network change with ``site`` first.
  - >-
    Upgrades - ``talos_upgrade`` and the role ``upgrade`` save an etcd snapshot before they upgrade a run's first
    control plane. Under AWX, set ``talos_backup_dir`` to a mounted volume, as ``upgrade`` already needs.
  - >-
    Upgrades - An upgrade of a node that runs Talos 1.13 or later is refused while its config has
    ``machine.install.extraKernelArgs``, because Talos would boot the new image without them. Move them to
    ``customization.extraKernelArgs`` of ``talos_schematic`` and set ``machine.install.grubUseUKICmdline`` to true, or
    add ``replace_image`` to ``talos_allow``.
bugfixes:
  - >-
    Upgrades - After the old image was picked in the boot menu, ``rollback`` makes it the default, and ``upgrade`` no
    longer overwrites it.
  - >-
    Upgrades - A network change that comes with a change that needs a reboot is tried by itself first, with a rollback.
  - >-
    Upgrades - A node whose new image is installed already is finished even if its registry no longer has that image.
  - >-
    Upgrades - A rerun no longer installs a second time in one boot, which erased the running image from Talos 1.13 on.
  - >-
    Upgrades - An upgrade that would lose a board's overlay, replace an image that no Image Factory built, or change the
    Secure Boot signer is refused. ``replace_image`` in ``talos_allow`` is the consent.
  - >-
    Upgrades - The installer gets the new ``machine.install``, and the running config is validated for the target
    beforehand.
  - >-
    Upgrades - An extension that leaves ``talos_extensions`` leaves the image, with ``drop_extensions``.
  - >-
    Upgrades - With ``downtime``, a node whose kubelet is down can be rebooted.
minor_changes:
  - >-
    Upgrades - Each node pulls its installer before any is cordoned.
  - >-
    Upgrades - ``plan``, ``status`` and ``resume`` report an image that is installed and that the next reboot starts.
    ``talos_info`` returns it as ``armed``.
  - >-
    Upgrades - A staged config that the inventory does not ask for is drift, and is dropped before every reboot.
