---
- name: Run the collection's upgrade playbook
  ansible.builtin.import_playbook: bronze.talos.upgrade
