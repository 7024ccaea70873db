---
- name: Take the node through its turn
  vars:
    _upgrade_purpose: "{{ upgrade_purpose | default('upgrade') }}"
  block:
    - name: Wait for the node's turn, and for the guards to admit it
      bronze.talos.talos_turn:
        purpose: "{{ _upgrade_purpose }}"
        planned: "{{ _upgrade_planned | default(false) }}"
      register: _upgrade_turn

    - name: Work on the node
      ansible.builtin.import_tasks: node.yml
      when: _upgrade_turn.begun
  rescue:
    - name: Stop the roll, and return the node to service unless it is in doubt
      bronze.talos.talos_turn:
        state: abandoned

    - name: Stop after the failure above
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg | default('Another node of this wave has failed.') }}"
