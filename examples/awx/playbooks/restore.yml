---
- name: Run the collection's restore playbook
  ansible.builtin.import_playbook: bronze.talos.restore
