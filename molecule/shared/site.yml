---
- name: Build the cluster
  ansible.builtin.import_playbook: bronze.talos.site
