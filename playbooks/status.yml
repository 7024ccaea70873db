---
- name: Show each cluster
  # With no control plane, as when the inventory did not parse, localhost is there to fail the run.
  hosts: talos_*{{ '' if groups.talos_controlplane | default([]) else ':localhost' }}
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Make sure that the tags select this playbook
      bronze.talos.talos_tags:
      run_once: true
      tags: always

    - name: Show the clusters
      run_once: true
      block:
        - name: Read the nodes
          bronze.talos.talos_info:
            fail_on_unhealthy: "{{ talos_fail_on_unhealthy | default(false, true) }}"
          register: _talos_info
      always:
        - name: Keep the status as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_status: "{{ _talos_info.clusters | default({}) }}"
            aggregate: false
