---
- name: Run the collection's rollback playbook
  ansible.builtin.import_playbook: bronze.talos.rollback
