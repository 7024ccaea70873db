---
# A fact on localhost rather than groups: --limit cannot hide it, and the next playbook in the run replaces it whole.
- name: Tell the following plays which hosts have work
  ansible.builtin.set_fact:
    _talos_run:
      delegates: "{{ _run_found.delegates }}"
      targets: "{{ _run_found.targets }}"
      waves: "{{ _run_found.waves | default([]) | map('reject', 'in', _together) | map('list') | select | list }}"
      together: "{{ _together }}"
      result: "{{ _run_found if _run_found.paused is defined else {} }}"
  vars:
    _together: "{{ _run_found.together | default([]) }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
