---
- name: Run the collection's reinstall playbook
  ansible.builtin.import_playbook: bronze.talos.reinstall
