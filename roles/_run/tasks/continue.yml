---
- name: Reboot the nodes at which the operation has paused
  ansible.builtin.import_tasks: maintain.yml
  vars:
    upgrade_purpose: reboot

- name: Follow the rest of the plan
  ansible.builtin.import_tasks: operate.yml
