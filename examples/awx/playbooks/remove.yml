---
- name: Run the collection's remove playbook
  ansible.builtin.import_playbook: bronze.talos.remove
