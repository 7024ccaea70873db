---
- name: Judge the run
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fail on a gap that no plan announced
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, conformance, verify, "{{ lookup('env', 'CONFORMANCE_RUN') }}"]
        chdir: "{{ playbook_dir }}/../.."
        expand_argument_vars: false
      changed_when: false
