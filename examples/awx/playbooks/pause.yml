---
- name: Run the collection's pause playbook
  ansible.builtin.import_playbook: bronze.talos.pause
