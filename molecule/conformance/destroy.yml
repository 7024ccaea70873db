---
- name: Clean up
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the lab, if this run started one and does not keep it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, conformance, clean-up, "{{ lookup('env', 'CONFORMANCE_RUN') }}"]
        chdir: "{{ playbook_dir }}/../.."
        expand_argument_vars: false
      changed_when: true
