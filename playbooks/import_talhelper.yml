---
- name: Convert a talhelper project, offline
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read talconfig.yaml, and write the inventory, secrets and patches
      bronze.talos.talos_import_talhelper:
