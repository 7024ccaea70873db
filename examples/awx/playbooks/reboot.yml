---
- name: Run the collection's reboot playbook
  ansible.builtin.import_playbook: bronze.talos.reboot
