---
- name: Offer the data disks to Longhorn
  bronze.talos.longhorn_disk_register:
    nodes: "{{ _talos_targets | default(omit) }}"
    allow_waiting: true
  register: _storage_disks
  # site.yml gives all nodes to one task, and then counts each change for its own node.
  changed_when: _storage_disks.changed and _talos_targets is not defined
