---
# Under any_errors_fatal, a failure that the hook itself rescues would stop the nodes that wait for their waves.
- name: Run the hook
  block:
    - name: Include {{ _upgrade_hook }}
      ansible.builtin.include_tasks:
        file: "{{ _upgrade_hook }}"
        apply:
          delegate_to: localhost
          any_errors_fatal: false

    - name: Forget a failure that the hook has rescued  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        ansible_failed_task: {}
  rescue:
    - name: Wait for the other nodes of the wave
      ansible.builtin.meta: noop

# Outside the block, all nodes of the wave are at the same place, and so reach the role's rescue section together.
- name: Stop the whole wave after the hook's failure
  ansible.builtin.include_tasks: fail.yml
  when: ansible_failed_task.name is defined
