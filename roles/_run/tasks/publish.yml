---
- name: Tell the following plays which hosts have work
  ansible.builtin.set_fact:
    _talos_run:
      clusters: "{{ _run_found.names | default([]) }}"
      hosts: "{{ ansible_play_hosts_all }}"
      delegates: "{{ _run_found.delegates }}"
      targets: "{{ _run_found.targets }}"
      batches: "{{ _run_found.batches | default([]) }}"
      waves: "{{ _run_found.waves | default([]) | map('reject', 'in', _together) | map('list') | select | list }}"
      together: "{{ _together }}"
  vars:
    # A mapping, since each host looks itself up, and `in` would evaluate every item of a list as a template.
    _together: "{{ dict.fromkeys(_run_found.together | default([]), true) }}"
  delegate_to: localhost
  delegate_facts: true
  run_once: true
