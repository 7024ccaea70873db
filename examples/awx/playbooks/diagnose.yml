---
- name: Run the collection's diagnose playbook
  ansible.builtin.import_playbook: bronze.talos.diagnose
