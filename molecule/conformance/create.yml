---
- name: Provide the machines
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the lab, unless there is an inventory
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, conformance, create, "{{ lookup('env', 'CONFORMANCE_RUN') }}"]
        chdir: "{{ playbook_dir }}/../.."
        expand_argument_vars: false
      changed_when: true
