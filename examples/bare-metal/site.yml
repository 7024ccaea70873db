---
- name: Make the cluster match the inventory
  ansible.builtin.import_playbook: bronze.talos.site
