---
- name: Offer the data disks to Longhorn
  bronze.talos.longhorn_disk_register:
    nodes: "{{ _talos_targets | default(omit) }}"
    allow_waiting: true
