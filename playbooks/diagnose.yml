---
- name: Say what is wrong with each cluster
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

    - name: Diagnose
      run_once: true
      block:
        - name: Look for causes
          bronze.talos.talos_diagnose:
            fail_on_unhealthy: "{{ talos_fail_on_unhealthy | default(false, true) }}"
          register: _talos_diagnosis
      always:
        - name: Keep the findings as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_diagnosis: "{{ _talos_diagnosis.clusters | default({}) }}"
            aggregate: false
          when: _talos_diagnosis is defined
