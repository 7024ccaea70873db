---
- name: Work on one wave
  block:
    - name: Work on the nodes of the wave
      ansible.builtin.include_role:
        name: "{{ _run_node_role }}"
        tasks_from: "{{ _run_node_tasks | default('main') }}"
        # The run has validated the whole inventory, and this check would be one more task for each node.
        rolespec_validate: false
      when: inventory_hostname in _run_wave and not _run_lost
  rescue:
    - name: Stop the run
      ansible.builtin.include_tasks: stop.yml
