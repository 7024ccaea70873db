---
- name: List what a site without internet must mirror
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

    - name: List
      block:
        - name: List the images, charts, clients and boot media
          bronze.talos.talos_artifacts:
          run_once: true
          register: _talos_artifacts
      always:
        - name: Keep the lists as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_artifacts: "{{ _talos_artifacts.clusters | default({}) }}"
            aggregate: false
          run_once: true
