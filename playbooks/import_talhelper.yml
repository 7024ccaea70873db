---
- name: Convert a talhelper project, offline
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

    - name: Read talconfig.yaml, and write the inventory, secrets and patches
      bronze.talos.talos_import:
        source: talhelper
