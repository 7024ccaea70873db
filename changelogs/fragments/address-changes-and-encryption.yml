---
minor_changes:
  - >-
    Disk encryption - ``reinstall`` encrypts the system volumes of a running node, and keeps its data disks. The node no
    longer has to be removed first.
  - >-
    Address changes - ``site`` moves a cluster's only control plane to another address, together with the API endpoint.
  - >-
    Address changes - ``site`` and ``plan`` warn that a node needs a reboot after it gives up an address, since the CNI
    may keep using that address.
bugfixes:
  - >-
    Address changes - A control plane is no longer moved away from the address to which ``talos_endpoint`` leads.
  - >-
    Address changes - If etcd has ``advertisedSubnets`` or ``listenSubnets``, a second control plane moves only after the
    first has rebooted, and none moves out of those subnets. Moving all of them could cost etcd its quorum.
  - >-
    Secure Boot - A machine that booted with Secure Boot is no longer installed with an unsigned Image Factory image,
    after which it did not boot.
  - >-
    Disk encryption - An install is refused if a volume has only ``tpm`` keys and the image is not a Secure Boot image,
    or if a data volume's partition stays and is not encrypted as the config says. Talos could not open such a volume.
