---
- name: Run the collection's rotate playbook
  ansible.builtin.import_playbook: bronze.talos.rotate
