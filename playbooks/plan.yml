---
- name: Show what site.yml and upgrade.yml would change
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

    - name: Plan
      block:
        - name: Compare the clusters with the inventory
          bronze.talos.talos_plan:
          run_once: true
          register: _talos_plan
      always:
        - name: Keep the plan as a job artifact
          ansible.builtin.set_stats:
            data:
              bronze_talos_plan:
                differs: "{{ _talos_plan.differs | default(true) }}"
                clusters: "{{ _talos_plan.clusters | default([]) }}"
                errors: "{{ _talos_plan.errors | default({'': _talos_plan.msg | default('')}) }}"
            aggregate: false
          run_once: true
