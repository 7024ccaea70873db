---
- name: Run the collection's replace_disk playbook
  ansible.builtin.import_playbook: bronze.talos.replace_disk
