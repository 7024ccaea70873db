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
      register: _talos_info

    - name: Keep the table as a job artifact
      ansible.builtin.set_stats:
        data:
          bronze_talos_status: "{{ _talos_info.clusters }}"
        aggregate: false
      run_once: true
