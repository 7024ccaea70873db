---
- name: Run the collection's backup playbook
  ansible.builtin.import_playbook: bronze.talos.backup
