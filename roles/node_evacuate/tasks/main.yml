---
- name: Move the replicas that must not go down with the node
  bronze.talos.longhorn_evacuate:
    state: evacuated
    purpose: "{{ node_evacuate_purpose | default(omit) }}"
    reason: "{{ node_evacuate_reason | default(omit) }}"
  register: _node_evacuate_replicas

- name: Drain, or leave the node as it was
  block:
    - name: Drain the node
      bronze.talos.node_drain:
        state: drained
        reason: "{{ node_evacuate_reason | default(omit) }}"
        allow_dead: "{{ node_evacuate_allow_dead | default(node_evacuate_purpose | default('reboot') == 'removal') }}"
      register: _node_evacuate_drain
  rescue:
    - name: Give the node back to Longhorn
      bronze.talos.longhorn_evacuate:
        state: restored
        wait: false
      when: _node_evacuate_replicas is changed

    - name: Stop after the failed drain
      ansible.builtin.fail:
        msg: "{{ _node_evacuate_drain.msg }}"
