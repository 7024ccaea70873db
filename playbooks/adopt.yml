---
- name: Take over a cluster that already runs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

    - name: Read the cluster, and write its inventory, secrets and patches
      bronze.talos.talos_import:
        source: cluster
