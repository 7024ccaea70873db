---
- name: Create each cluster's secrets bundle, offline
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

    - name: Find the clusters
      bronze.talos.talos_clusters:
        carry_on: true
      run_once: true
      register: _talos_clusters

    - name: Create the secrets bundle unless there is one
      bronze.talos.talos_secrets:
        host: "{{ item }}"
        offline: true
      loop: "{{ _talos_clusters.delegates | reject('in', _talos_clusters.errors) }}"
      run_once: true

    - name: Fail for the clusters whose variables are wrong
      ansible.builtin.fail:
        msg: "{{ _talos_clusters.errors.values() | join('\n') }}"
      when: _talos_clusters.errors | length > 0
      run_once: true
