---
minor_changes:
  - >-
    etcd - The playbook ``defrag`` is new. It defragments etcd member by member and disarms ``NOSPACE``, but never
    ``CORRUPT``. With ``talos_allow=no_drain`` it rolls out a larger ``quota-backend-bytes`` while etcd is full.
bugfixes:
  - >-
    etcd - A playbook that meets a full etcd says so and names ``defrag``. It used to fail on the Lease with etcd's raw
    error.
  - >-
    etcd - The remedy for etcd's alarm ``CORRUPT`` is now ``restore``, since ``remove`` cannot take the Lease under that
    alarm.
