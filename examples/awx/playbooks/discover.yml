---
- name: Run the collection's discover playbook
  ansible.builtin.import_playbook: bronze.talos.discover
