---
- name: Show the versions of each cluster, and its route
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

    - name: Show the versions
      run_once: true
      block:
        - name: Read the versions, and plan the route
          bronze.talos.talos_versions:
          register: _talos_versions
      always:
        - name: Keep the routes as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_versions: "{{ _talos_versions.clusters | default({}) }}"
            aggregate: false
          when: _talos_versions is defined
