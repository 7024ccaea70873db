---
minor_changes:
  - The playbook ``reinstall`` gives a recorded machine a new system under the same name, whether it runs or is wiped.
    Longhorn's replicas, Ceph's OSDs and other volumes on its data disks are used again, and a control plane rejoins etcd.
breaking_changes:
  - On a host that the cluster record has as a member, ``install_disk`` in ``talos_allow`` no longer lets an install erase
    a disk that holds data. Name a blank disk, or erase that disk with ``talosctl wipe disk`` first.
