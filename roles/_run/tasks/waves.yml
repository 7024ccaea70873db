---
# Ansible cannot loop over plays, and `serial` is taken by the clusters. So each wave of _run_waves is an include.
# Ansible runs includes in the order in which hosts ask for them. The delegate asks first, and for all of them. Any
# other host asks only for its own, since it would otherwise have to skip every wave.
- name: Work through the waves
  throttle: 1
  block:
    - name: Work through the waves
      ansible.builtin.include_tasks:
        file: wave.yml
        apply:
          throttle: 0
      loop: >-
        {{ _run_waves if inventory_hostname == ansible_play_batch[0] else _run_waves | select('contains', inventory_hostname) | list }}
      loop_control:
        loop_var: _run_wave
