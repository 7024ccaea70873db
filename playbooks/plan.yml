---
- name: Show what site.yml and upgrade.yml would change
  hosts: talos_*
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Compare the clusters with the inventory
      bronze.talos.talos_plan:
      run_once: true
