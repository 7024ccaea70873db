---
- name: Take the cluster through its life
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the steps, until one fails
      ansible.builtin.include_tasks: tasks/step.yml
      loop: "{{ (lookup('file', lookup('env', 'CONFORMANCE_RUN') ~ '/state/options.json') | from_json).steps }}"
