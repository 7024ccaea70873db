---
# The end of a play whose clusters work side by side. Its rescue sections only set _run_has_failed, so that one
# cluster's failure does not stop another. A host whose include has failed is rescued, and yet leaves ansible_play_batch.
- name: Stop the run if a cluster has failed
  ansible.builtin.include_tasks: stop.yml
  vars:
    _run_failed: >-
      {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('_run_has_failed', 'defined')
         | map(attribute='inventory_hostname') }}
  when: _run_failed | length > 0 and hostvars.localhost._talos_run.failure is undefined
