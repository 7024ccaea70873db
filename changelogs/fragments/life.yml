---
minor_changes:
  - The playbooks ``discover``, ``rollback``, ``shutdown``, ``startup``, ``replace_disk`` and ``destroy`` are new.
  - The variables ``talos_node_taints`` and ``talos_reboot_mode`` are new, and ``talos_nodes`` also takes groups.
  - A label in ``talos_node_labels`` that a worker may not give itself is set through the API, and no longer refused.
