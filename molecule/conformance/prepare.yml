---
- name: Check before any write
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Require consent and blank machines, and copy the cluster folder
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, conformance, prepare, "{{ lookup('env', 'CONFORMANCE_RUN') }}"]
        chdir: "{{ playbook_dir }}/../.."
        expand_argument_vars: false
      changed_when: true
