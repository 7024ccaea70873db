---
# The waves that talos_operation has passed on, for the work that upgrade_purpose names.
- name: Take the nodes through their maintenance
  vars:
    _run_node_role: bronze.talos.upgrade
    _run_shows_state: true
  block:
    - name: Work through the waves
      ansible.builtin.import_tasks: waves.yml
      vars:
        _run_waves: "{{ _run_result.waves }}"
        _upgrade_planned: true

    - name: Maintain the deferred nodes one at a time, since they no longer fitted their waves
      ansible.builtin.include_tasks: wave.yml
      loop: "{{ [[inventory_hostname]] if _is_deferred else [] }}"
      loop_control:
        loop_var: _run_wave
      vars:
        _is_deferred: "{{ _upgrade_maintenance.deferred | default(false) and inventory_hostname in _run_result.waves | flatten }}"

    - name: Stop if Ansible has dropped a node during a hook
      ansible.builtin.include_tasks: lost_nodes.yml
      when: _run_lost | length > 0
      run_once: true
