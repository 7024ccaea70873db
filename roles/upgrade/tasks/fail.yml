---
# It passes a rescued failure on. The other nodes of a wave get here through any_errors_fatal, which also stops them.
- name: Remember which task has failed first
  ansible.builtin.set_fact:
    _upgrade_failed_task: "{{ _upgrade_failed_task | default(ansible_failed_task.name) }}"
  when: ansible_failed_task.name is defined

- name: Stop after the failure above
  ansible.builtin.fail:
    msg: "{{ 'A task with no_log has failed.' if ansible_failed_task.no_log else ansible_failed_result.msg | default('') }}"
  when: ansible_failed_task.name is defined
