---
- name: Run the collection's evacuate playbook
  ansible.builtin.import_playbook: bronze.talos.evacuate
