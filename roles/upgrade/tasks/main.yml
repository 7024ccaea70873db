---
- name: Take the node through its maintenance
  vars:
    _upgrade_purpose: "{{ _upgrade_work | default(upgrade_purpose) | default('upgrade') }}"
  block:
    - name: Wait until the node may go down
      bronze.talos.talos_maintenance:
        phase: begin
        purpose: "{{ _upgrade_purpose }}"
        planned: "{{ _upgrade_planned | default(false) }}"
      register: _upgrade_maintenance

    - name: Work on the node
      ansible.builtin.import_tasks: node.yml
      when: _upgrade_maintenance.begun
  rescue:
    - name: Stop the rollout, and uncordon the node unless it may be changing
      bronze.talos.talos_maintenance:
        phase: abandon

    - name: Stop after the failure above
      ansible.builtin.include_tasks: fail.yml
