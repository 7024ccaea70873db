---
- name: Run the collection's resume playbook
  ansible.builtin.import_playbook: bronze.talos.resume
