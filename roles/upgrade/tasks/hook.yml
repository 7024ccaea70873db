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
    - name: Note a file that the hook could not include, since Ansible does not  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        ansible_failed_task: {name: Run the hook, no_log: false}
        ansible_failed_result:
          msg: The hook includes a file that Ansible cannot load.
      when: ansible_failed_task.name is undefined

    # Ansible also sends a node here when a task with run_once fails on another node, even if the hook rescues that.
    - name: Stop a node whose hook was cut short  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        ansible_failed_task: {name: a task with run_once in a hook, no_log: false}
        ansible_failed_result: {msg: The hook of this node was cut short by a failure on another node.}
      when: ansible_failed_task.name is undefined

# Outside the block, all nodes of the wave are at the same place, and so reach the role's rescue section together.
- name: Stop the whole wave after the hook's failure
  ansible.builtin.include_tasks: fail.yml
  when: ansible_failed_task.name is defined
