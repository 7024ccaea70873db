---
- name: Check and plan
  ansible.builtin.import_playbook: _preflight.yml
  vars:
    upgrade_purpose: reboot

- name: Reboot the nodes
  ansible.builtin.import_playbook: _waves.yml
  vars:
    upgrade_purpose: reboot

- name: Finish
  ansible.builtin.import_playbook: _finish_roll.yml
  vars:
    upgrade_purpose: reboot
