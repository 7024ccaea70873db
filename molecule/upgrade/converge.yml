---
- name: Upgrade the cluster
  ansible.builtin.import_playbook: bronze.talos.upgrade
