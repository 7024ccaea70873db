---
- name: Run the collection's credentials playbook
  ansible.builtin.import_playbook: bronze.talos.credentials
