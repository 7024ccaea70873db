---
- name: Run the collection's startup playbook
  ansible.builtin.import_playbook: bronze.talos.startup
