---
- name: Run the collection's status playbook
  ansible.builtin.import_playbook: bronze.talos.status
