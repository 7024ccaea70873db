---
- name: Run the collection's versions playbook
  ansible.builtin.import_playbook: bronze.talos.versions
