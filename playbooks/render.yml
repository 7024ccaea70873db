---
- name: Write each node's config without asking any node
  hosts: talos_*
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Render the configs and user data
      bronze.talos.talos_render:
      run_once: true
