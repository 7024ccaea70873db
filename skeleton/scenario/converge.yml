---
# This play runs outside the rehearsal. Put whatever acts on the cluster into rehearsal.sh, never here.
- name: Rehearse the project
  hosts: localhost
  gather_facts: false
  vars:
    project: "{{ playbook_dir | dirname | dirname }}"
  tasks:
    - name: Run rehearsal.sh against simulated machines
      ansible.builtin.command:
        argv: [lab, rehearse, "{{ project }}", --, sh, "{{ playbook_dir }}/rehearsal.sh"]
      environment:
        # Molecule names a configuration of its own, which lacks the inventory.
        ANSIBLE_CONFIG: "{{ project }}/ansible.cfg"
        ANSIBLE_FORCE_COLOR: "0"
      register: rehearsal
      changed_when: false
      failed_when: false

    - name: Show its output
      ansible.builtin.debug:
        msg: "{{ rehearsal.stdout_lines + rehearsal.stderr_lines }}"

    - name: Require that it passed
      ansible.builtin.assert:
        that: rehearsal.rc == 0
        fail_msg: "{{ rehearsal.stderr_lines | last | default('The lab command is not installed, or not on PATH.') }}"
        quiet: true
