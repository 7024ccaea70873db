---
- name: Pause each cluster, or lift its pause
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

    - name: Change the clusters
      run_once: true
      block:
        - name: Store the pause in the cluster record, or take it out
          bronze.talos.talos_pause:
          register: _talos_pause
      always:
        - name: Keep the result as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_pause: "{{ _talos_pause.clusters | default({}) }}"
            aggregate: false
