---
- name: Show each cluster
  hosts: talos_*
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Read the nodes
      bronze.talos.talos_info:
      run_once: true
