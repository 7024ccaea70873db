---
- name: Apply the machine configs
  bronze.talos.talos_patch_together:
    nodes: "{{ _workers }}"
  vars:
    _workers: "{{ _run_nodes | select('in', hostvars.localhost._talos_run.together) | list }}"
  when: _workers | length > 0
  run_once: true
  # The next task gives each host its own result.
  changed_when: false
  failed_when: _run_together.failures is not defined
  register: _run_together

- name: Change the node without a reboot
  ansible.builtin.assert:
    that: inventory_hostname not in _run_together.failures
    fail_msg: "{{ _run_together.failures[inventory_hostname] | default('It failed.') }}"
    quiet: true
  when: inventory_hostname in _run_together.get('changed_by_host', {})
  changed_when: _run_together.changed_by_host[inventory_hostname]
