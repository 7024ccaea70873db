---
minor_changes:
  - >-
    Speed - The time and memory of ``validate``, ``render`` and ``plan`` grow no faster than the number of hosts, also
    with a firewall, or with secrets of their own for each host.
  - >-
    Speed - Hosts whose files in ``host_patches/`` differ only in addresses or plain words share one run of talosctl, as
    hosts with a common template did already.
  - >-
    Speed - Of the patch folders that match no host or group, only the first ten get a suggestion of a similar name.
bugfixes:
  - >-
    Speed - Reading more than about 3,000 nodes with IPv6 addresses no longer passes Linux's limit on the length of an
    argument.
