---
- name: Run the collection's artifacts playbook
  ansible.builtin.import_playbook: bronze.talos.artifacts
