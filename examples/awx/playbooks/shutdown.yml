---
- name: Run the collection's shutdown playbook
  ansible.builtin.import_playbook: bronze.talos.shutdown
