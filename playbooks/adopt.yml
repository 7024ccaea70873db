---
- name: Take over a cluster that already runs
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the cluster, and write its inventory, secrets and patches
      bronze.talos.talos_adopt:
