---
minor_changes:
  - >-
    IPv6 - IPv6-only and dual-stack clusters work with Cilium, which takes its IP families from the pod subnets of a new
    cluster. ``discover`` drafts IPv6 subnets for machines without IPv4, and a new Ceph cluster follows the primary
    family.
breaking_changes:
  - >-
    IPv6 - A dual-stack cluster whose Cilium runs without IPv6 stays so, and gets a warning. Set ``ipv6.enabled`` in
    ``talos_cilium_values`` to true or false. Until you do, ``render``, ``validate`` and an offline export, which cannot
    ask the cluster, assume IPv6.
  - >-
    IPv6 - A new dual-stack cluster is refused unless every node has an address of both families.
bugfixes:
  - >-
    IPv6 - A machine is not installed if it has no address in the family of the service subnets, since its kubelet would
    never start. ``validate`` and ``render`` refuse that too where the config alone shows it.
  - >-
    IPv6 - A dual-stack node is recognised by either of its addresses, and ``talos_maintenance_address`` and
    ``talos_endpoint`` in any spelling of an IPv6 address.
