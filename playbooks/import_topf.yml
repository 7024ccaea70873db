---
- name: Convert a topf project, offline
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read topf.yaml, and write the inventory, secrets and patches
      bronze.talos.talos_import_topf:
