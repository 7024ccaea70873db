---
- name: Run a pass of reboots, if the rotation has paused
  ansible.builtin.include_tasks: continue.yml
  when: _run_result.paused
