---
- name: Run the collection's defrag playbook
  ansible.builtin.import_playbook: bronze.talos.defrag
