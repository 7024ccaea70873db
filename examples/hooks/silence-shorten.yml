---
# For talos_after_node_tasks, with silence.yml beside it. The node is healthy again, and its alerts get five minutes to
# resolve. So the silence lapses soon after a cluster's last node, and its soak is not silenced.
- name: Shorten the silence
  ansible.builtin.import_tasks: silence.yml
  vars:
    _silence_minutes: 5
