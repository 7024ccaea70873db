---
- name: Have the guards prepare, such as by moving last replicas off the node
  bronze.talos.node_guards:
    state: prepared
    purpose: "{{ node_evacuate_purpose | default(omit) }}"
    reason: "{{ node_evacuate_reason | default(omit) }}"
  register: _node_evacuate_guards

- name: Drain, or leave the node as it was
  block:
    - name: Drain the node
      bronze.talos.node_drain:
        state: drained
        reason: "{{ node_evacuate_reason | default(omit) }}"
        allow_dead: "{{ node_evacuate_allow_dead | default(node_evacuate_purpose | default('reboot') == 'removal') }}"
      register: _node_evacuate_drain
  rescue:
    - name: Give the node back to the guards
      bronze.talos.node_guards:
        state: restored
        wait: false
      when: _node_evacuate_guards is changed

    - name: Stop after the failed drain
      ansible.builtin.fail:
        msg: "{{ _node_evacuate_drain.msg }}"
      when: _node_evacuate_drain is failed
