---
minor_changes:
  - >-
    Installs - A control plane that has stopped waiting for etcd is rebooted, and joins.
  - >-
    Installs - The playbook ``reinstall`` gives a recorded machine a new system under the same name, whether it runs or
    is wiped. Longhorn's replicas, Ceph's OSDs and other volumes on its data disks are used again, and a control plane
    rejoins etcd.
bugfixes:
  - >-
    Installs - A bootstrap that found the port closed is sent again, and a snapshot that may have arrived is not.
  - >-
    Installs - A machine that has Talos on a disk is planned as what it is, and another install disk is refused.
  - >-
    Installs - A schematic's ID is the Image Factory's also with ``bootloader: none``, an overlay without a name, and
    values that need quotes.
  - >-
    Installs - ``discover`` no longer drafts a disk that holds Ceph, LVM, ZFS or other data as the install disk.
breaking_changes:
  - >-
    Installs - On a host that the cluster record has as a member, ``install_disk`` in ``talos_allow`` no longer lets an
    install erase a disk that holds data. Name a blank disk, or erase that disk with ``talosctl wipe disk`` first.
  - >-
    Installs - ``site`` refuses an install disk with any signature or partition, unless it holds an operating system. To
    erase it, add ``install_disk`` to ``talos_allow``.
