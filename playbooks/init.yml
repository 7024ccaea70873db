---
- name: Start a project in the working directory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

    - name: Write the files that are missing
      bronze.talos.talos_init:
