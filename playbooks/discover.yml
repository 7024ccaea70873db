---
- name: Find the machines that wait in maintenance mode
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

    - name: Read the machines, and draft an inventory
      bronze.talos.talos_discover:
      register: _discover

    - name: Keep the machines and the draft as a job artifact
      ansible.builtin.set_stats:
        aggregate: false
        data:
          bronze_talos_discover:
            machines: "{{ _discover.machines }}"
            draft: "{{ _discover.draft }}"
