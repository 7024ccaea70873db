---
- name: Run the collection's plan playbook
  ansible.builtin.import_playbook: bronze.talos.plan
