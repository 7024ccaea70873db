---
- name: Plan, run and measure {{ item }}
  ansible.builtin.command:
    argv: ["{{ ansible_playbook_python }}", -m, conformance, step, "{{ lookup('env', 'CONFORMANCE_RUN') }}", "{{ item }}"]
    chdir: "{{ playbook_dir }}/../.."
    expand_argument_vars: false
  changed_when: true
  register: step

- name: Show the result of {{ item }}
  ansible.builtin.debug:
    msg: "{{ step.stdout }}"
